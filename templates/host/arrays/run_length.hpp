// Run-length encoding in one pass. Reading a tile leaves a bit for each edge; writing it turns the bits into a list of
// positions, and the list into values, offsets and lengths.
#pragma once

#include "common/arrays/runs.hpp"
#include "host/arrays/chain.hpp"
#include "host/arrays/moves.hpp"
#include "host/strided.hpp"

namespace rudajit::host {

/// With `Contiguous`, the outputs are, and each record; so is the input, unless it has `Gaps` between its records.
template <class Type, class Equal, int Fields, bool Records, bool Contiguous, bool Gaps, bool Nontrivial>
class RunLength {
  using Element = arrays::Stored<Type>;
  using Edges = arrays::Edges<u64>;
  using Roles = arrays::EdgeRoles<Nontrivial>;
  static constexpr int word_bits = 64;
  static constexpr int record_bytes = Fields * sizeof(Element);
  /// A burst reads a kilobyte or two, or 64 long records.
  static constexpr int burst_words = Fields == 0 || record_bytes > 16 ? 1
                                     : record_bytes > 8               ? 2
                                     : record_bytes > 4               ? 4
                                                                      : 8;
  static constexpr int burst_records = burst_words * word_bits;
  static_assert(arrays::least_tile_records % burst_records == 0);
  static constexpr bool gathers_values = Contiguous && Fields > 0;
  static constexpr bool in_vectors =
      gathers_values && (!Gaps || Fields == 1) && Type::parts == 1 && same_type<Equal, expression::runs::all_fields>;
  /// The last vector of fields reads this many records too far.
  static constexpr int reach = in_vectors && Fields > 1 ? 1 + word_bits / greater(Fields, 1) : 0;
  static constexpr int prefetch_bytes = 8192;
  using Numbers = Writer<burst_records * sizeof(u64)>;
  using Values = Writer<burst_records * record_bytes>;

 public:
  using Arguments = arrays::HostRunsArguments;

  static void run(const Arguments& arguments, i64 /*task*/, void* /*scratch*/) {
    Buffers buffers;
    RunLength(arguments, buffers).walk(arguments, buffers);
  }

 private:
  struct Buffers {
    typename Values::Buffer values;
    typename Numbers::Buffer offsets;
    typename Numbers::Buffer lengths;
    u64 edges[arrays::most_tile_records / word_bits];
  };

  RJ_FN RunLength(const Arguments& arguments, Buffers& buffers)
      : runs_(arguments.runs),
        values_(buffers.values, gathers_values && arguments.streams),
        offsets_(buffers.offsets, Contiguous && arguments.streams),
        lengths_(buffers.lengths, Contiguous && arguments.streams) {}

  [[nodiscard]] RJ_FN i64 fields() const { return Fields == 0 ? runs_.fields : Fields; }
  [[nodiscard]] RJ_FN i64 stride(const arrays::Strided& array) const {
    return Contiguous ? fields() * static_cast<i64>(sizeof(Element)) : array.stride;
  }
  static RJ_FN i64 field_stride(const arrays::Strided& array) {
    return Contiguous ? sizeof(Element) : array.field_stride;
  }
  [[nodiscard]] RJ_FN const u8* record(i64 position) const {
    return runs_.x.data + position * (Gaps ? runs_.x.stride : stride(runs_.x));
  }

  [[nodiscard]] RJ_FN bool differs(i64 position) const {
    return !arrays::same_records<Type, Equal, Fields, Records>(record(position - 1), record(position),
                                                               field_stride(runs_.x), fields());
  }

  [[nodiscard]] RJ_FN bool is_head(i64 position) const {
    return position == 0 || position >= runs_.records || differs(position);
  }

  template <class V>
  static RJ_FN u64 bits_of(V truths) {
    constexpr int count = sizeof(V) / sizeof(truths[0]);
    using Flags = bool __attribute__((ext_vector_type(count)));
    using Bits = Choose<(count > 32), u64, Choose<(count > 16), u32, Choose<(count > 8), u16, u8>>>;
    return as<Bits>(convert<Flags>(truths)) & ~0ULL >> (word_bits - count);
  }

  /// Of 64 fields, each against the same field of the record before.
  static RJ_FN u64 differing_fields(const u8* from) {
    using Many = Vector<typename Type::Storage, word_bits>;
    return ~bits_of(Type::same(load<Many>(from - record_bytes), load<Many>(from)));
  }

  /// Of 64 scalars that lie apart.
  [[nodiscard]] RJ_FN u64 differing_neighbours(i64 first) const {
    using Scalars = Vector<typename Type::Storage>;
    constexpr int at_once = vector_bytes / record_bytes;
    const i64 step = runs_.x.stride;
    Scalars before = broadcast<typename Type::Storage>(record(first - 1));
    u64 same = 0;
    RJ_LOOP
    for (int i = 0; i < word_bits; i += at_once) {
      if (step > 0 && step < line_bytes) prefetch(record(first + i) + prefetch_bytes, static_cast<int>(at_once * step));
      const auto values = load_strided<Scalars>(record(first + i), step);
      same |= bits_of(Type::same(shuffle(before, values, [](int j) { return j + at_once - 1; }), values)) << i;
      before = values;
    }
    return ~same;
  }

  /// A bit for each group of `Fields` bits: whether it has any.
  static RJ_FN u64 any_of_groups(u64 bits) {
    constexpr int groups = word_bits / Fields;
    constexpr u64 whole = ~0ULL >> (word_bits - groups * Fields);
    constexpr u64 tops = whole / ((1ULL << Fields) - 1) << (Fields - 1);
    const u64 any = ((bits & ~tops) + ~tops) | bits;
#ifdef __BMI2__
    return __builtin_ia32_pext_di(any, tops);
#else
    u64 packed = 0;
    for (int i = 0; i < groups; ++i) packed |= (any >> (i * Fields + Fields - 1) & 1) << i;
    return packed;
#endif
  }

  /// Of 64 records from `first` on, which are neither the first nor within `reach` of the end.
  [[nodiscard]] RJ_FN u64 inner_heads(i64 first) const {
    if (gathers_values && !Gaps) prefetch(record(first) + prefetch_bytes, word_bits * record_bytes);
    if constexpr (in_vectors && Gaps) {
      return differing_neighbours(first);
    } else if constexpr (in_vectors && Fields == 1) {
      return differing_fields(record(first));
    } else if constexpr (in_vectors) {
      u64 bits = 0;
      for (int i = 0; i < word_bits; i += word_bits / Fields) {
        bits |= any_of_groups(differing_fields(record(first + i))) << i;
      }
      return bits;
    } else {
      u8 flags[word_bits];
      RJ_LOOP
      for (int i = 0; i < word_bits; ++i) flags[i] = differs(first + i);
      return bits_of(load<Vector<u8, word_bits>>(flags) != 0);
    }
  }

  [[nodiscard]] RJ_FN bool is_inner(i64 first, int count) const {
    return first > 0 && first + count + reach <= runs_.records;
  }

  [[nodiscard]] RJ_FN u64 edges_near_an_end(i64 first) const {
    u64 heads = 0;
    if (is_inner(first, word_bits)) {
      heads = inner_heads(first);
    } else {
      RJ_LOOP
      for (int i = 0; i < lesser<i64>(word_bits, runs_.records - first + 1); ++i) heads |= u64{is_head(first + i)} << i;
    }
    return arrays::edges_of<Nontrivial>(heads, Nontrivial && is_head(first + word_bits), runs_.records - first);
  }

  /// Returns the number of edges.
  RJ_FN int read_burst(i64 first, u64* words) const {
    int count = 0;
    if (is_inner(first, burst_records)) [[likely]] {
      u64 heads[burst_words + 1];
      for (int i = 0; i < burst_words; ++i) heads[i] = inner_heads(first + i * word_bits);
      heads[burst_words] = Nontrivial && is_head(first + burst_records);
      for (int i = 0; i < burst_words; ++i) {
        count += __builtin_popcountll(words[i] = arrays::edges_of<Nontrivial>(heads[i], heads[i + 1] & 1, word_bits));
      }
    } else {
      RJ_LOOP
      for (int i = 0; i < burst_words; ++i)
        count += __builtin_popcountll(words[i] = edges_near_an_end(first + i * word_bits));
    }
    return count;
  }

  /// Appends the positions of the bits. It may write 64 in all.
  static RJ_FN void list_bits(u64 bits, u16 first, u16* list) {
#ifdef __AVX512VBMI2__
    const auto places = as<Bytes>(__builtin_ia32_compressqi512_mask(byte_numbers(), Chars{}, bits));
    store(list, convert<Vector<u16, word_bits>>(places) + first);
#else
    // Several at a time, so that the loop's end is seldom mispredicted.
    constexpr int at_a_time = 8;
    for (; bits != 0; list += at_a_time) {
      RJ_UNROLL
      for (int i = 0; i < at_a_time; ++i, bits &= bits - 1) list[i] = first + __builtin_ctzg(bits, word_bits);
    }
#endif
  }

  /// `make(i)` gives a vector of numbers from the i-th on.
  template <class Make>
  static RJ_FN void put_numbers(Numbers& writer, const arrays::Strided& array, i64 first, int count, const Make& make) {
    constexpr int at_once = vector_bytes / sizeof(u64);
    if constexpr (Contiguous) {
      u8* to = writer.open(array.data + first * sizeof(u64));
      int i = 0;
      RJ_LOOP
      for (; i + at_once < count; i += at_once) store(to + i * sizeof(u64), make(i));
      store_first(to + i * sizeof(u64), make(i), (count - i) * sizeof(u64));
      writer.close(count * sizeof(u64));
    } else {
      for (int i = 0; i < count; ++i) store<u64>(array.data + (first + i) * array.stride, make(i)[0]);
    }
  }

  /// Of every edge that plays the same role, from `list` on.
  static RJ_FN Vector<u64> positions(const u16* list) {
    if constexpr (Nontrivial) return convert<Vector<u64>>(load<Vector<u32, vector_bytes / 8>>(list) & 0xffff);
    return convert<Vector<u64>>(load<Vector<u16, vector_bytes / 8>>(list));
  }

  RJ_FN void put_values(i64 first, const u16* list, const Roles& roles) {
    u8* to = values_.open(runs_.values.data + roles.first_started_run * stride(runs_.values));
    for (int i = 0; i < roles.starts; ++i, to += stride(runs_.values)) {
      const u8* from = record(first + list[i * Roles::every]);
      if constexpr (Contiguous) {
        __builtin_memmove(to, from, stride(runs_.x));
      } else {
        for (i64 field = 0; field < fields(); ++field) {
          store(to + field * runs_.values.field_stride, load<Element>(from + field * runs_.x.field_stride));
        }
      }
    }
    values_.close(roles.starts * record_bytes);
  }

  RJ_FN void write_burst(i64 first, const u64* words, Edges& before) {
    u64 any = 0;
    for (int i = 0; i < burst_words; ++i) any |= words[i];
    if (any == 0) return;

    // The first edge's distance from the one before it is added apart, so that the list holds small numbers.
    u16 storage[1 + burst_records + word_bits];
    u16* list = storage + 1;
    list[-1] = 0;
    int count = 0;
    for (int i = 0; i < burst_words; ++i) {
      list_bits(words[i], i * word_bits, list + count);
      count += __builtin_popcountll(words[i]);
    }

    const Roles roles(before.count, count);
    put_values(first, list + roles.first_start, roles);
    put_numbers(offsets_, runs_.offsets, roles.first_started_run, roles.starts, [&](int i) RJ_INLINE {
      return positions(list + roles.first_start + i * Roles::every) + static_cast<u64>(first);
    });
    const Vector<u64> gap{roles.first_end == 0 ? first - before.last : 0};
    put_numbers(lengths_, runs_.lengths, roles.first_ended_run, roles.ends, [&](int i) RJ_INLINE {
      const u16* end = list + roles.first_end + i * Roles::every;
      return positions(end) - positions(end - 1) + u64{Nontrivial} + (i == 0 ? gap : Vector<u64>{});
    });
    before = {before.count + count, static_cast<u64>(first + list[count - 1])};
  }

  RJ_FN void walk(const Arguments& arguments, Buffers& buffers) {
    const i64 tile_records = arguments.tile_records;
    const auto records_in = [&](i64 tile) RJ_INLINE {
      return tile == no_tile ? 0 : lesser(tile_records, runs_.records - tile * tile_records);
    };
    Edges prefix{};
    const auto fold = [&](i64 /*tile*/, const u8* total) RJ_INLINE { prefix = prefix + load<Edges>(total); };
    walk_chain(arguments.chain, fold, [&](i64 written, i64 read, u8* total) RJ_INLINE {
      Edges before = prefix;
      Edges found{};
      const i64 to_write = records_in(written);
      const i64 to_read = records_in(read);
      for (i64 at = 0; at < greater(to_write, to_read); at += burst_records) {
        u64* words = buffers.edges + at / word_bits;
        if (at < to_write) write_burst(written * tile_records + at, words, before);
        if (at < to_read) found.count += read_burst(read * tile_records + at, words);
      }
      if (found.count > 0) {
        i64 word = (to_read - 1) / word_bits;
        while (buffers.edges[word] == 0) --word;
        found.last = read * tile_records + (word + 1) * word_bits - 1 - __builtin_clzll(buffers.edges[word]);
      }
      if (read != no_tile) store(total, found);
      if (written == arguments.chain.tiles - 1) arrays::finish_runs<Nontrivial>(runs_, before.count, before.last);
    });
  }

  const arrays::RunArrays runs_;
  Values values_;
  Numbers offsets_;
  Numbers lengths_;
};

}  // namespace rudajit::host
