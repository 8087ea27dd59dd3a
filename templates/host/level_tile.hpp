// One quantized chunk of one strip by a few rows of f32 activations. Levels are multiplied as they are decoded, and
// scales are applied to a group's sum. Each chunk is summed by itself, which keeps long rows accurate.
#pragma once

#include "host/float_chunk.hpp"

namespace rudajit::host {

template <class Format, int Rows>
struct LevelTile {
  static constexpr Layout layout = Format::layout;
  static constexpr Record record = wide_record(Form::float32, layout);

  template <class Hook>
  static RJ_FN void add(Floats (&sums)[Rows][1], const FloatChunk<Format>* chunk, const u8* records, int units,
                        const Hook& each_unit) {
    constexpr int run = lesser(layout.group, unit_values);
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
          const i64 group = group_of<layout.group>(u, first);
          totals[r] += dots[r][0] * chunk->scales.scale[group];
          if (layout.minimum_sign != 0) totals[r] += at(r, record.sums_at() + 4 * group) * chunk->scales.minimum[group];
        }
      }
    }
    for (int r = 0; r < Rows; ++r) sums[r][0] += totals[r];
  }
};

}  // namespace rudajit::host
