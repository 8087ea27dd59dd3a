// A file's block, read field by field.
#pragma once

#include "common/layout.hpp"

namespace rudajit {

template <class Format, bool BigEndian>
struct Block {
  static constexpr Layout layout = Format::layout;

  const u8* bytes;

  /// Takes what a function of the format gives.
  template <class Location>
  [[nodiscard]] RJ_FN u32 read(const Location& location) const {
    return location.template read<BigEndian>(bytes);
  }

  /// Value j's code, with a grid's codebook looked up.
  [[nodiscard]] RJ_FN u32 code(int j) const {
    if constexpr (layout.family == Family::grid) {
      const u32 entry = Format::codebook()[read(Format::entry(j / layout.entry_values))];
      const u32 flip =
          layout.flip_span == 1 ? (read(Format::flips(j / 8)) >> j % 8) & 1 : read(Format::flips(j / layout.flip_span));
      return ((entry >> 4 * (j % layout.entry_values)) & 15) | flip << (layout.code_bits - 1);
    } else {
      return read(Format::code(j));
    }
  }

  /// The formula of layout.hpp, plainly. Kernels work on packed fields, and are tested against this.
  [[nodiscard]] RJ_FN float value(int j) const {
    if constexpr (layout.family == Family::floats) {
      return decode_float<layout.encoding>(code(j));
    } else {
      const int group = j / layout.group;
      float scale = decode_float<layout.encoding>(read(Format::scale(j / layout.scale_span))) * layout.unit;
      if constexpr (layout.subscale_bits != 0) {
        const int subscale = static_cast<int>(read(Format::subscale(group)));
        scale *= static_cast<float>(layout.subscale_step * subscale + layout.subscale_base);
      }
      const float scaled = scale * static_cast<float>(level_of<Format>(static_cast<int>(code(j))));
      if constexpr (layout.minimum_sign == 0) {
        return scaled;
      } else {
        float minimum = decode_float<layout.encoding>(read(Format::minimum())) * layout.minimum_sign;
        if constexpr (layout.subminimum_bits != 0) minimum *= static_cast<float>(read(Format::subminimum(group)));
        return scaled + minimum;
      }
    }
  }
};

}  // namespace rudajit
