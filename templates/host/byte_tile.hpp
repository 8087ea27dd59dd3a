// One chunk of Strips strips by Rows rows of rounded activations: integer sums within a group, f32 sums across them.
#pragma once

#include "host/byte_dot.hpp"
#include "host/chunk.hpp"

namespace rudajit::host {

template <class Format, int Strips, int Rows>
class ByteTile {
  static constexpr Layout layout = Format::layout;
  static constexpr int run_quads = lesser(layout.group, unit_values) / 4;
  /// A small tile splits each sum, so that its dot products do not wait for one another.
  static constexpr int ways = has_byte_dot && Strips * Rows < 4 && layout.group >= unit_values ? 2 : 1;
  using Dot = ByteDot<Format, run_quads>;

 public:
  static constexpr Record record = record_for(layout, true);
  static constexpr int offset = Dot::offset;
  static_assert(offset == 0 || layout.minimum_sign == 0, "a record's sums undo an offset or carry a minimum");

  /// `each_unit(u)` is called once for each unit, to spread prefetches over the work.
  template <class Chunk, class Hook>
  static RJ_FN void add(Floats (&sums)[Rows][Strips], const Chunk* chunks, const u8* records, int units,
                        const Hook& each_unit) {
    constexpr int group_units = divide_up(layout.group, unit_values);
    ByteTile tile(records);
#pragma nounroll
    for (int u = 0; u < units; u += group_units) {
      if constexpr (group_units == 1) {
        each_unit(u);
        tile.add_unit(chunks, u, IndicesTo<Strips>{});
      } else {
        tile.start_group(group_of<Format>(u, 0));
#pragma nounroll
        for (int next = u; next < u + group_units; ++next) {
          each_unit(next);
          tile.add_unit(chunks, next, IndicesTo<Strips>{});
        }
        tile.finish_group(chunks, group_of<Format>(u, 0));
      }
    }
    for_each([&](int r, int s)
                 RJ_INLINE { sums[r][s] += tile.totals_[r][s] * tile.template at<float>(r, record.scale_at()); });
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

  RJ_FN void start_group(i64 group) {
    for_each([&](int r, int s) RJ_INLINE {
      dots_[0][r][s].start(offset == 0 ? Ints{} : at<i32>(r, record.sums_at() + 4 * group));
      if constexpr (ways == 2) dots_[1][r][s].start(Ints{});
    });
  }

  template <class Chunk, int... Strip>
  RJ_FN void add_unit(const Chunk* chunks, int u, Indices<int, Strip...> /*all*/) {
    const decltype(chunks->unit(u)) units[] = {chunks[Strip].unit(u)...};
    RJ_UNROLL
    for (int first = 0; first < unit_quads; first += run_quads) {
      const i64 group = group_of<Format>(u, 4 * first);
      if constexpr (layout.group <= unit_values) start_group(group);
      RJ_UNROLL
      for (int q = 0; q < run_quads; ++q) {
        const Words weights[] = {units[Strip].quad(first + q)...};
        RJ_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Words x = at<u32>(r, i64{u} * unit_values + 4 * (first + q));
          (dots_[q % ways][r][Strip].add(weights[Strip], x, q), ...);
        }
      }
      if constexpr (layout.group <= unit_values) finish_group(chunks, group);
    }
  }

  template <class Chunk>
  RJ_FN void finish_group(const Chunk* chunks, i64 group) {
    for_each([&](int r, int s) RJ_INLINE {
      Ints dot = dots_[0][r][s].total();
      if constexpr (ways == 2) dot += dots_[1][r][s].total();
      totals_[r][s] += convert<Floats>(dot) * chunks[s].scales.scale[group];
      if constexpr (layout.minimum_sign != 0) {
        totals_[r][s] += at<float>(r, record.sums_at() + 4 * group) * chunks[s].scales.minimum[group];
      }
    });
  }

  const u8* records_;
  Dot dots_[ways][Rows][Strips];
  Floats totals_[Rows][Strips] = {};
};

}  // namespace rudajit::host
