// One chunk of Strips strips by Rows rows of rounded activations: integer sums within a group, f32 sums across them.
#pragma once

#include "host/chunk.hpp"

namespace rudajit::host {

template <class Format, bool Expanded, int Strips, int Rows>
class ByteTile {
  static constexpr ByteScheme scheme = byte_scheme<Format, Expanded>;
  static constexpr bool has_minimum = Format::layout.minimum_sign != 0;
  static constexpr bool in_pairs = byte_product == ByteProduct::pairs;
  static constexpr int group_quads = lesser(scheme.group, unit_values) / 4;
  static constexpr int group_units = divide_up(scheme.group, unit_values);
  /// Pairs take two registers for each sum, which leaves none for an f32 one until the chunk's integers are done.
  static constexpr bool minima_last = in_pairs && group_units == chunk_units;
  /// A small tile splits its long sums, so that the dot products do not wait for one another.
  static constexpr int ways = in_pairs ? 1 : lesser(divide_up(8, Strips* Rows), lesser(group_units, 4));
  /// And it sums its minima apart.
  static constexpr int chains = has_minimum && !in_pairs && Strips * Rows <= 2 ? 2 : 1;
  /// Beside a row or two, a subscale and a subminimum for each half unit are much of the work. In an unrolled chunk
  /// they are never stored. Formats that wait for memory read it more slowly when unrolled.
  static constexpr bool unrolls = !Expanded && !in_pairs && Rows <= 2 && Format::layout.subminimum_bits != 0 &&
                                  scheme.group < unit_values && Format::layout.values == chunk_values;
  /// Short runs are finished one row at a time, so that their sums take no registers.
  static constexpr int held_quads = scheme.run == 8 ? 2 : 1;
  /// A sum starts from the bits of 1.5 * 2^(23 + e), and so counts in steps of 2^e. Taking that number away again
  /// converts the sum and applies its power of two at once.
  static constexpr bool counts_in_floats = scheme.record.steps() > 1 && !in_pairs;
  using Dot = ByteDot<scheme.is_signed()>;
  static_assert(scheme.offset == 0 || !has_minimum, "a record's sums undo an offset or carry a minimum");

 public:
  using Chunk = Choose<Expanded, ExpandedChunk<Format>, ByteChunk<Format>>;
  static constexpr Record record = scheme.record;

  /// `each_unit(u)` is called once for each unit, to spread prefetches over the work.
  template <class Hook>
  static RJ_FN void add(Floats (&sums)[Rows][Strips], const Chunk* chunks, const u8* records, int units,
                        const Hook& each_unit) {
    ByteTile tile(records);
#pragma unroll(unrolls ? chunk_units : 1)
    for (int first = 0; first < (unrolls ? chunk_units : units); first += group_units) {
      if constexpr (group_units > 1) tile.start_group(chunks, group_of<scheme.group>(first, 0));
#pragma nounroll
      for (int u = first; u < first + group_units; ++u) {
        each_unit(u);
        tile.add_unit(chunks, u, IndicesTo<Strips>{});
      }
      if constexpr (group_units > 1) tile.finish_group(chunks, group_of<scheme.group>(first, 0));
    }
    if constexpr (has_minimum && minima_last) {
#pragma unroll 2
      for (int group = 0; group < chunk_values / record.group; ++group) tile.add_minimum(chunks, group);
    }
    for_each([&](int r, int s) RJ_INLINE {
      if constexpr (chains > 1) tile.totals_[0][r][s] += tile.totals_[1][r][s];
      sums[r][s] += tile.totals_[0][r][s] * tile.template at<float>(r, record.scale_at());
    });
  }

 private:
  explicit RJ_FN ByteTile(const u8* records) : records_(records) {}

  template <class Body>
  static RJ_FN void for_each(const Body& body) {
    RJ_UNROLL
    for (int i = 0; i < Rows * Strips; ++i) body(i / Strips, i % Strips);
  }

  template <class T>
  [[nodiscard]] RJ_FN Vector<T> at(int row, i64 byte) const {
    return broadcast<T>(records_ + row * record.bytes() + byte);
  }

  RJ_FN void start_group(const Chunk* chunks, i64 group) {
    for_each([&](int r, int s) RJ_INLINE {
      Dot& dot = dots_[0][r][s];
      dot.start(scheme.offset == 0 || in_pairs ? anchor(r, group) : at<i32>(r, record.sums_at() + 4 * group));
      if constexpr (Chunk::splits && record.steps() > 1) {
        // Without subscales, it fits 16 bits.
        dot.start_run(as<Shorts>(chunks[s].shortfall[group]));
        dot.end_run(as<Shorts>(power(r, group / (record.step / scheme.group))));
      } else if constexpr (Chunk::splits) {
        dot.start(chunks[s].shortfall[group]);
      }
      for (int way = 1; way < ways; ++way) dots_[way][r][s].start(Ints{});
    });
  }

  [[nodiscard]] RJ_FN Shorts run_start(int row, int unit, int j) const {
    return scheme.offset == 0 ? Shorts{}
                              : as<Shorts>(at<u32>(row, record.sums_at() + 4 * group_of<record.group>(unit, j)));
  }

  [[nodiscard]] RJ_FN Words power(int row, i64 step) const { return at<u32>(row, record.powers_at() + 4 * step); }

  [[nodiscard]] RJ_FN Ints anchor(int row, i64 group) const {
    if constexpr (counts_in_floats) return as<Ints>(power(row, group / (record.step / scheme.group)));
    return Ints{};
  }

  [[nodiscard]] RJ_FN Shorts run_factor(Shorts weight, int row, int unit, int j) const {
    return record.steps() > 1 ? as<Shorts>(power(row, group_of<record.step>(unit, j))) : weight;
  }

  template <int... Strip>
  RJ_FN void add_unit(const Chunk* chunks, int u, Indices<int, Strip...> /*all*/) {
    const decltype(chunks->unit(u)) units[] = {chunks[Strip].unit(u)...};
    RJ_UNROLL
    for (int first = 0; first < unit_quads; first += group_quads) {
      if constexpr (group_units == 1) start_group(chunks, group_of<scheme.group>(u, 4 * first));
      RJ_UNROLL
      for (int q = first; q < first + group_quads; q += held_quads) {
        decltype(units->quad(0)) weights[held_quads][Strips];
        RJ_UNROLL
        for (int i = 0; i < held_quads; ++i) ((weights[i][Strip] = units[Strip].quad(q + i)), ...);
        const Shorts factors[] = {chunks[Strip].run_weight(u, 4 * q)...};
        RJ_UNROLL
        for (int i = 0; i < Rows * held_quads; ++i) {
          const int r = i / held_quads;
          const int j = 4 * (q + i % held_quads);
          const Words x = at<u32>(r, i64{u} * unit_values + j);
          if constexpr (in_pairs) {
            if (j % scheme.run == 0) (dots_[0][r][Strip].start_run(run_start(r, u, j)), ...);
          }
          (dots_[j / 4 % ways][r][Strip].add(weights[i % held_quads][Strip], x), ...);
          if constexpr (in_pairs) {
            if ((j + 4) % scheme.run == 0) (dots_[0][r][Strip].end_run(run_factor(factors[Strip], r, u, j)), ...);
          }
        }
        if constexpr (has_minimum && !minima_last) {
          static_assert(record.group <= unit_values);
          if (4 * q % record.group == 0) add_minimum(chunks, group_of<record.group>(u, 4 * q));
        }
      }
      if constexpr (group_units == 1) finish_group(chunks, group_of<scheme.group>(u, 4 * first));
    }
  }

  RJ_FN void add_minimum(const Chunk* chunks, i64 group) {
    for_each([&](int r, int s) RJ_INLINE {
      Floats& total = totals_[chains - 1][r][s];
      total += at<float>(r, record.sums_at() + 4 * group) * chunks[s].scales.minimum[group];
      settle(total);
    });
  }

  RJ_FN void finish_group(const Chunk* chunks, i64 group) {
    for_each([&](int r, int s) RJ_INLINE {
      Ints dot = dots_[0][r][s].total();
      for (int way = 1; way < ways; ++way) dot += dots_[way][r][s].total();
      const Floats sum = counts_in_floats ? as<Floats>(dot) - as<Floats>(anchor(r, group)) : convert<Floats>(dot);
      totals_[0][r][s] += sum * chunks[s].scales.scale[group];
    });
  }

  const u8* records_;
  Dot dots_[ways][Rows][Strips];
  Floats totals_[chains][Rows][Strips] = {};
};

}  // namespace rudajit::host
