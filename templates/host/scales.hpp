// A packed chunk's header, decoded: value = scale * level + minimum, with one of each per group and row.
#pragma once

#include "host/strip_chunk.hpp"

namespace rudajit::host {

/// The group of value j of a unit.
template <int Group>
RJ_FN i64 group_of(unsigned unit, int j) {
  return Group < unit_values ? unit * (unit_values / Group) + j / Group : unit * unit_values / Group;
}

RJ_FN Words header_field(const Words* words, HeaderFields fields, int index) {
  const int word = fields.at(index) / 32;
  const int shift = fields.at(index) % 32;
  Words bits = words[word] >> shift;
  if (shift + fields.bits > 32) bits |= words[word + 1] << (32 - shift);
  return bits & (~0U >> (32 - fields.bits));
}

/// With Folded, subscales are kept apart as integers, and `scale` has one entry for each of the file's scales.
template <class Format, bool Folded = false>
struct Scales {
  static constexpr Layout layout = Format::layout;
  static constexpr int groups = chunk_values / layout.group;
  static constexpr bool has_minimum = layout.minimum_sign != 0;

  RJ_FN void decode(StripChunk chunk) {
    constexpr PackedLayout packed = packed_layout<Format>;
    Words words[packed.header_words];
    reorder_words<Format, packed.header_words>(chunk.words, chunk.bundled, words);

    RJ_UNROLL
    for (int g = 0; g < groups; ++g) {
      const int span = g * layout.group / layout.scale_span;
      scale[Folded ? span : g] = number(words, packed.scales, span) * layout.unit;
      if constexpr (layout.subscale_bits != 0) {
        const Ints factor =
            as<Ints>(header_field(words, packed.subscales, g)) * layout.subscale_step + layout.subscale_base;
        if constexpr (Folded) {
          subscale[g] = factor;
        } else {
          scale[g] *= convert<Floats>(factor);
        }
      }
      if constexpr (has_minimum) {
        minimum[g] = number(words, packed.minima, g * layout.group / layout.values) * float{layout.minimum_sign};
        if constexpr (layout.subminimum_bits != 0)
          minimum[g] *= convert<Floats>(as<Ints>(header_field(words, packed.subminima, g)));
      }
    }
  }

  Floats scale[Folded ? chunk_values / layout.scale_span : groups];
  Floats minimum[has_minimum ? groups : 1];
  Ints subscale[Folded ? groups : 1];

 private:
  static RJ_FN Floats number(const Words* words, HeaderFields fields, int index) {
    return decode_floats<layout.encoding>(header_field(words, fields, index));
  }
};

}  // namespace rudajit::host
