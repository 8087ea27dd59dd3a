// A unit of the affine and table families.
#pragma once

#include "host/level_table.hpp"
#include "host/packed_layout.hpp"

namespace rudajit::host {

template <class Format, int Offset>
class PlaneUnit {
 public:
  RJ_FN PlaneUnit(const Words* chunk, int unit) {
    RJ_UNROLL
    for (int i = 0; i < layout.code_bits; ++i) words_[i] = chunk[packed_layout<Format>.unit_at(unit) + i];
  }

  /// Level + Offset of four values of each row, as bytes.
  [[nodiscard]] RJ_FN Words quad(int quad) const {
    if constexpr (layout.family == Family::table) {
      constexpr Plane plane = Plane::holding(0, layout.code_bits);
      static_assert(plane.width == layout.code_bits);
      return look_up_levels<Format, Offset>(words_[plane.word(quad)] >> plane.shift(quad));
    } else {
      return as<Words>(as<Bytes>(stepped_codes<0>(quad)) + static_cast<u8>(Offset - layout.zero));
    }
  }

 private:
  static constexpr Layout layout = Format::layout;

  /// code_step times the codes' bits from Bit up.
  template <int Bit>
  [[nodiscard]] RJ_FN Words stepped_codes(int quad) const {
    static_assert(layout.code_step == 1 || layout.code_step == 2);
    constexpr Plane plane = Plane::holding(Bit, layout.code_bits);
    constexpr int to = Bit + layout.code_step - 1;
    const Words part =
        move_bit(words_[plane.word(quad)], plane.shift(quad), to) & in_each_byte(((1U << plane.width) - 1) << to);
    if constexpr (Bit + plane.width < layout.code_bits) {
      return part | stepped_codes<Bit + plane.width>(quad);
    } else {
      return part;
    }
  }

  Words words_[layout.code_bits];
};

}  // namespace rudajit::host
