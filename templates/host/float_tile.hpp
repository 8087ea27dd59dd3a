// One chunk of weights by Rows rows of f32 activations. Each chunk is summed by itself, which keeps long rows accurate.
#pragma once

#include "host/float_chunk.hpp"

namespace rudajit::host {

/// For few rows: one strip, whose levels are multiplied as they are decoded. Scales are applied to a group's sum.
template <class Format, int Rows>
struct LevelTile {
  static constexpr Layout layout = Format::layout;
  static constexpr Record record = float_record(layout);

  template <class Hook>
  static RJ_FN void add(Floats (&sums)[Rows][1], const FloatChunk<Format>* chunk, const u8* records, int units,
                        const Hook& each_unit) {
    constexpr bool scaled = FloatChunk<Format>::scaled;
    constexpr int run = scaled ? lesser(layout.group, unit_values) : unit_values;
    // Each sum is split, so that the multiplications do not wait for one another.
    constexpr int ways = lesser(4, divide_up(vector_registers / 4, Rows));
    static_assert(layout.minimum_sign == 0 || layout.group == run);
    const auto at = [&](int row, i64 byte)
                        RJ_INLINE { return broadcast<float>(records + row * record.bytes() + byte); };

    Floats totals[Rows] = {};
#pragma nounroll
    for (int u = 0; u < units; ++u) {
      each_unit(u);
      const auto unit = chunk->unit(u);
      RJ_UNROLL
      for (int first = 0; first < unit_values; first += run) {
        Floats dots[Rows][ways];
        RJ_UNROLL
        for (int j = 0; j < run; ++j) {
          const Floats level = unit.level(first + j);
          RJ_UNROLL
          for (int r = 0; r < Rows; ++r) {
            const Floats x = at(r, 4 * (i64{u} * unit_values + first + j));
            Floats& dot = dots[r][j % ways];
            dot = j < ways ? level * x : dot + level * x;
            settle(dot);
          }
        }
        RJ_UNROLL
        for (int r = 0; r < Rows; ++r) {
          for (int way = 1; way < ways; ++way) dots[r][0] += dots[r][way];
          if constexpr (scaled) {
            const i64 group = group_of<layout.group>(u, first);
            totals[r] += dots[r][0] * chunk->scales.scale[group];
            if (layout.minimum_sign != 0)
              totals[r] += at(r, record.sums_at() + 4 * group) * chunk->scales.minimum[group];
          } else {
            totals[r] += dots[r][0];
          }
        }
      }
    }
    for (int r = 0; r < Rows; ++r) sums[r][0] += totals[r];
  }
};

/// For many rows: Strips strips of decoded weights.
template <class Format, int Strips, int Rows>
struct ValueTile {
  static constexpr Record record = float_record(Format::layout);

  template <class Hook>
  static RJ_FN void add(Floats (&sums)[Rows][Strips], const ValueChunk<Format>* chunks, const u8* records, int units,
                        const Hook& each_unit) {
    Floats totals[Rows][Strips] = {};
#pragma nounroll
    for (int u = 0; u < units; ++u) {
      each_unit(u);
#pragma unroll 2
      for (i64 j = i64{u} * unit_values; j < i64{u + 1} * unit_values; ++j) {
        RJ_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Floats x = broadcast<float>(records + r * record.bytes() + 4 * j);
          RJ_UNROLL
          for (int s = 0; s < Strips; ++s) totals[r][s] += chunks[s].values[j] * x;
        }
      }
    }
    RJ_UNROLL
    for (int i = 0; i < Rows * Strips; ++i) sums[i / Strips][i % Strips] += totals[i / Strips][i % Strips];
  }
};

}  // namespace rudajit::host
