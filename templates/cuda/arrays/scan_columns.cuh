// A scan along an axis that is not the fastest. A block takes a strip of columns, and walks down it. Where the strips
// are too few to fill the GPU, the axis is cut into segments, and a first launch finds their totals.
#pragma once

#include "common/arrays/arguments.hpp"
#include "common/arrays/elements.hpp"
#include "common/arrays/operators.hpp"
#include "cuda/arrays/words.cuh"

namespace rudajit::cuda {

/// A thread has `Width` neighbouring columns, and a few steps of each tile.
template <class Type, class Op, int Width>
class ScanColumns {
  using Value = typename Type::Value;
  using Element = arrays::Stored<Type>;
  using Elements = Packet<Element, Width>;
  using Raw = typename Elements::Raw;
  static constexpr int steps = arrays::column_steps;

 public:
  using Arguments = arrays::ScanColumnsArguments;
  static constexpr int threads = arrays::block_threads;
  static constexpr int blocks_per_sm = 2;

  static RJ_FN void run(const Arguments& arguments) {
    const Team team(arguments.width_shift);
    const i64 own_column = (i64{blockIdx.x} << arguments.width_shift) + threadIdx.x % team.width;
    const i64 column = lesser(own_column, arguments.columns - 1);
    const arrays::Offsets<> at = arguments.across.offsets(static_cast<u64>(column));
    const int segment = static_cast<int>(blockIdx.y);
    auto* totals = reinterpret_cast<Sums*>(arguments.totals);

    Sums carry;
    for (Value& value : carry.value) value = arguments.start.value<Value>();
    bool carries = segment == 0 && arguments.start.has_initial;
    if (segment > 0 && !arguments.totals_only) {
      carry = fold_totals(team, totals + column, arguments.columns, segment);
      carries = true;
    }

    const i64 end = lesser(arguments.along.size.value, (segment + 1) * arguments.segment_steps);
    RJ_LOOP
    for (i64 top = segment * arguments.segment_steps; top < end; top += team.height * steps, carries = true) {
      const i64 first = lesser(top + team.row * steps, end - 1);
      const int count = static_cast<int>(greater<i64>(0, lesser<i64>(steps, end - top - team.row * steps)));
      const u8* from = arguments.in + at.in + first * arguments.along.in;
      Raw raw[steps];
      RJ_UNROLL
      for (int i = 0; i < steps; ++i)
        raw[i] = *reinterpret_cast<const Raw*>(from + (i < count ? i : 0) * arguments.along.in);

      Sums sum = widen(raw[0]);
      if (team.row == 0 && carries) sum = combine(carry, sum);
      RJ_UNROLL
      for (int i = 1; i < steps; ++i) sum = combine(sum, widen(raw[i]));
      const Sums* scanned = team.scan(sum);
      sum = team.row == 0 ? carry : scanned[(team.row - 1) * team.width];
      carry = scanned[(team.height - 1) * team.width];
      if (arguments.totals_only || own_column != column) continue;

      u8* to = arguments.out + at.out + first * arguments.along.out;
      RJ_UNROLL
      for (int i = 0; i < steps; ++i) {
        const Sums before = sum;
        sum = i > 0 || team.row > 0 || carries ? combine(before, widen(raw[i])) : widen(raw[i]);
        Elements results;
        RJ_UNROLL
        for (int j = 0; j < Width; ++j) {
          results.element[j] = Element::of(arguments.start.exclusive ? before.value[j] : sum.value[j]);
        }
        if (i < count) *reinterpret_cast<Raw*>(to + i * arguments.along.out) = results.raw();
      }
    }
    if (arguments.totals_only && team.row == 0 && own_column == column) {
      totals[segment * arguments.columns + column] = carry;
    }
  }

 private:
  struct alignas(lesser<int>(word_bytes, Width * sizeof(Value))) Sums {
    Value value[Width];
  };

  static RJ_FN Sums widen(const Raw& raw) {
    const Elements packet = Elements::of(raw);
    Sums sums;
    RJ_UNROLL
    for (int i = 0; i < Width; ++i) sums.value[i] = packet.element[i].value();
    return sums;
  }

  static RJ_FN Sums combine(Sums a, const Sums& b) {
    RJ_UNROLL
    for (int i = 0; i < Width; ++i) a.value[i] = Op::template of<Value>(a.value[i], b.value[i]);
    return a;
  }

  /// The threads that share a column.
  struct Team {
    RJ_FN explicit Team(int width_shift)
        : width(1 << width_shift),
          height(threads >> width_shift),
          row(static_cast<int>(threadIdx.x) >> width_shift),
          shared(reinterpret_cast<Sums*>(ptx::shared_memory())) {}

    /// Returns the first thread's inclusive sum; the others follow, `width` apart. Two buffers take turns.
    RJ_FN const Sums* scan(Sums sum) const {
      const int thread = static_cast<int>(threadIdx.x);
      int buffer = 0;
      ptx::sync_block();
      RJ_LOOP
      for (int distance = width;; distance *= 2, buffer ^= threads) {
        shared[buffer + thread] = sum;
        ptx::sync_block();
        if (distance == threads) return shared + buffer + thread % width;
        if (thread >= distance) sum = combine(shared[buffer + thread - distance], sum);
      }
    }

    int width;
    int height;
    int row;
    Sums* shared;
  };

  static RJ_FN Sums fold_totals(const Team& team, const Sums* totals, i64 stride, int count) {
    const int each = divide_up(count, team.height);
    const int first = lesser(team.row * each, count - 1);
    Sums sum = totals[first * stride];
#pragma unroll 4
    for (int i = first + 1; i < lesser(first + each, count); ++i) sum = combine(sum, totals[i * stride]);
    return team.scan(sum)[(count - 1) / each * team.width];
  }
};

}  // namespace rudajit::cuda
