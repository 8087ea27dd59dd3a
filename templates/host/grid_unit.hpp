// A unit of the grid family.
#pragma once

#include "host/grid_entries.hpp"
#include "host/level_table.hpp"

namespace rudajit::host {

template <class Format, int Offset>
class GridUnit {
 public:
  RJ_FN GridUnit(const Words* chunk, int unit)
      : entries_(chunk, unit),
        flips_(layout.flip_span == 1 ? chunk[packed.unit_at(unit) + packed.index_words]
                                     : chunk[0] >> unit * (unit_values / layout.flip_span)) {}

  /// Level + Offset of four values of each row, as bytes.
  [[nodiscard]] RJ_FN Words quad(int quad) const {
    constexpr int flip_bit = layout.code_bits - 1;
    constexpr u32 digit_mask = in_each_byte((1U << flip_bit) - 1);
    const Words flips = layout.flip_span == 1
                            ? move_bit(flips_, quad, flip_bit)
                            : as<Words>(as<Ints>(move_bit(flips_, 4 * quad / layout.flip_span, 31)) >> 31);
    return look_up_levels<Format, Offset>((entries_.digits(quad) & digit_mask) | (flips & ~digit_mask));
  }

 private:
  static constexpr Layout layout = Format::layout;
  static constexpr PackedLayout packed = packed_layout<Format>;
  static_assert(packed.flips.end() <= 32 && unit_values % layout.flip_span == 0);

  GridEntries<Format> entries_;
  Words flips_;
};

}  // namespace rudajit::host
