// The codes of the affine and table families: bit planes, decoded when a unit is asked for.
#pragma once

#include "host/level_table.hpp"
#include "host/strip_chunk.hpp"

namespace rudajit::host {

/// The Width bits of each byte from bit `from` on, moved to bit To.
template <int Width, int To>
RJ_FN Words byte_fields(Words words, int from) {
#ifdef __GFNI__
  if (from != To) {
    // Byte 7 - i of the matrix picks the bit that becomes bit i.
    u64 matrix = 0;
    for (int i = 0; i < Width; ++i) matrix |= u64{1} << (from + i + 8 * (7 - To - i));
    return as<Words>(__builtin_ia32_vgf2p8affineqb_v64qi(as<Chars>(words), as<Chars>(splat(matrix)), 0));
  }
#endif
  return move_bit(words, from, To) & in_each_byte(((1U << Width) - 1) << To);
}

template <class Format, int Offset>
struct PlaneCodes {
  static constexpr Layout layout = Format::layout;

  struct Unit {
    Words words[layout.code_bits];

    [[nodiscard]] RJ_FN Words quad(int quad) const {
      if constexpr (layout.family == Family::table) {
        constexpr Plane plane = Plane::holding(0, layout.code_bits);
        static_assert(plane.width == layout.code_bits);
        return look_up_levels<Format, Offset>(words[plane.word(quad)] >> plane.shift(quad));
      } else {
        return as<Words>(as<Bytes>(stepped_codes<0>(quad)) + static_cast<u8>(Offset - layout.zero));
      }
    }

    /// The codes themselves.
    [[nodiscard]] RJ_FN Words code_quad(int quad) const { return stepped_codes<0>(quad) >> (layout.code_step - 1); }

    /// code_step times the codes' bits from Bit up.
    template <int Bit>
    [[nodiscard]] RJ_FN Words stepped_codes(int quad) const {
      static_assert(layout.code_step == 1 || layout.code_step == 2);
      constexpr Plane plane = Plane::holding(Bit, layout.code_bits);
      constexpr int to = Bit + layout.code_step - 1;
      const Words word = words[plane.word(quad)];
      const Words part = Bit == 0
                             ? byte_fields<plane.width, to>(word, plane.shift(quad))
                             : move_bit(word, plane.shift(quad), to) & in_each_byte(((1U << plane.width) - 1) << to);
      if constexpr (Bit + plane.width < layout.code_bits) {
        return part | stepped_codes<Bit + plane.width>(quad);
      } else {
        return part;
      }
    }
  };

  RJ_FN void open(StripChunk given) { chunk = given; }

  [[nodiscard]] RJ_FN Unit unit(int index) const {
    Unit unit;
    reorder_words<Format, layout.code_bits>(chunk.words + packed_layout<Format>.unit_at(index), chunk.bundled,
                                            unit.words);
    return unit;
  }

  StripChunk chunk;
};

}  // namespace rudajit::host
