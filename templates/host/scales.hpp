// A packed chunk's header, decoded: value = scale * level + minimum, with one of each per group and row.
#pragma once

#include "host/packed_layout.hpp"
#include "host/simd.hpp"

namespace rudajit::host {

/// The group of value j of a unit.
template <class Format>
RJ_FN unsigned group_of(unsigned unit, int j) {
  constexpr int group = Format::layout.group;
  return group < unit_values ? unit * (unit_values / group) + j / group : unit * unit_values / group;
}

template <class Format>
struct Scales {
  static constexpr Layout layout = Format::layout;
  static constexpr int groups = chunk_values / layout.group;
  static constexpr bool has_minimum = layout.minimum_sign != 0;

  RJ_FN void decode(const Words* header) {
    constexpr PackedLayout packed = packed_layout<Format>;
    // A copy, so that the stores below do not make the compiler load it again.
    Words words[packed.header_words];
    RJ_UNROLL
    for (int i = 0; i < packed.header_words; ++i) words[i] = header[i];

    RJ_UNROLL
    for (int g = 0; g < groups; ++g) {
      const int first = g * layout.group;
      Floats value = number(words, packed.scales, first / layout.scale_span) * layout.unit;
      if constexpr (layout.subscale_bits != 0) {
        value *=
            convert<Floats>(as<Ints>(field(words, packed.subscales, g)) * layout.subscale_step + layout.subscale_base);
      }
      scale[g] = value;
      if constexpr (has_minimum) {
        value = number(words, packed.minima, first / layout.values) * static_cast<float>(layout.minimum_sign);
        if constexpr (layout.subminimum_bits != 0)
          value *= convert<Floats>(as<Ints>(field(words, packed.subminima, g)));
        minimum[g] = value;
      }
    }
  }

  Floats scale[groups];
  Floats minimum[has_minimum ? groups : 1];

 private:
  static RJ_FN Words field(const Words* words, HeaderFields fields, int index) {
    const int word = fields.at(index) / 32;
    const int shift = fields.at(index) % 32;
    Words bits = words[word] >> shift;
    if (shift + fields.bits > 32) bits |= words[word + 1] << (32 - shift);
    return bits & (~0U >> (32 - fields.bits));
  }

  static RJ_FN Floats number(const Words* words, HeaderFields fields, int index) {
    return decode_floats<layout.encoding>(field(words, fields, index));
  }
};

}  // namespace rudajit::host
