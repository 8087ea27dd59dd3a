// What run-length encoding is, on every device.
//
// A record is a head if it is the first, or differs from the one before it. Kernels number the edges, which are the
// heads; or, where only runs longer than 1 are kept, the first and the last record of each such run, in turn. So an
// edge's number says which run it starts or ends, and a length is the distance from the edge before.
#pragma once

#include "common/arrays/arguments.hpp"
#include "common/arrays/elements.hpp"

namespace rudajit::expression::runs {

/// `==` on every field.
struct all_fields {};

}  // namespace rudajit::expression::runs

namespace rudajit::arrays {

/// Of some stretch of the input.
template <class Index>
struct Edges {
  Index count;
  Index last;  ///< the position of the last, or 0

  RJ_FN Edges operator+(const Edges& later) const { return {count + later.count, greater(last, later.last)}; }
};

/// Which of `count` edges, after `before` others, start and end runs: every `every`-th from the first such.
template <bool Nontrivial>
struct EdgeRoles {
  static constexpr int every = Nontrivial ? 2 : 1;

  RJ_FN EdgeRoles(u64 before, int count)
      : first_start(static_cast<int>(before % every)),
        first_end(Nontrivial ? 1 - first_start : before == 0),
        starts((count - first_start + every - 1) / every),
        ends((count - first_end + every - 1) / every),
        first_started_run(static_cast<i64>((before + first_start) / every)),
        first_ended_run(static_cast<i64>((before + first_end - 1) / every)) {}

  int first_start;
  int first_end;
  int starts;
  int ends;
  i64 first_started_run;
  i64 first_ended_run;
};

/// From a word of heads, in which the position past the input counts as one, and the head that follows the word.
template <bool Nontrivial, class Word>
RJ_FN Word edges_of(Word heads, bool next, i64 records_left) {
  constexpr int bits = 8 * sizeof(Word);
  const Word edges = Nontrivial ? heads ^ (heads >> 1 | Word{next} << (bits - 1)) : heads;
  return records_left >= bits ? edges : edges & ((Word{1} << greater<i64>(records_left, 0)) - 1);
}

template <bool Nontrivial>
RJ_FN void finish_runs(const RunArrays& runs, u64 edges, u64 last) {
  write<u64>(runs.count, Nontrivial ? edges / 2 : edges);
  if (!Nontrivial && edges > 0) {
    write<u64>(runs.lengths.data + static_cast<i64>(edges - 1) * runs.lengths.stride, runs.records - last);
  }
}

/// What an expression sees of a record too long for an array. An index past either end reads that end.
template <class Type>
struct LongRecord {
  const u8* first;
  i64 stride;
  i64 fields;

  RJ_FN typename Type::Value operator[](i64 field) const {
    return read<Stored<Type>>(first + greater<i64>(0, lesser(field, fields - 1)) * stride).value();
  }
};

/// `Fields` is 0 where the count is given at run time. Without `Records`, an expression sees scalars.
template <class Type, class Equal, int Fields, bool Records>
RJ_FN bool same_records(const u8* a, const u8* b, i64 field_stride, i64 fields) {
  if constexpr (same_type<Equal, expression::runs::all_fields>) {
    u32 differences = 0;
    for (i64 i = 0; i < (Fields == 0 ? fields : Fields); ++i) {
      const auto earlier = read<Stored<Type>>(a + i * field_stride);
      const auto later = read<Stored<Type>>(b + i * field_stride);
      for (int part = 0; part < Type::parts; ++part) differences |= !Type::same(earlier.part[part], later.part[part]);
    }
    return differences == 0;
  } else if constexpr (!Records) {
    return Equal::template of<bool>(read<Stored<Type>>(a).value(), read<Stored<Type>>(b).value());
  } else if constexpr (Fields == 0) {
    return Equal::template of<bool>(LongRecord<Type>{a, field_stride, fields},
                                    LongRecord<Type>{b, field_stride, fields});
  } else {
    typename Type::Value earlier[Fields];
    typename Type::Value later[Fields];
    RJ_UNROLL
    for (int i = 0; i < Fields; ++i) {
      earlier[i] = read<Stored<Type>>(a + i * field_stride).value();
      later[i] = read<Stored<Type>>(b + i * field_stride).value();
    }
    return Equal::template of<bool>(earlier, later);
  }
}

}  // namespace rudajit::arrays
