// Where a format's fields lie once packed for a CPU. Both the kernels and their planning read this file.
//
// A row is a run of chunks of 256 values, and a chunk a run of 32-bit words:
//
//   header        a stream of bits: coarse flips, scales, minima, subscales, subminima
//   shared words  what the chunk's units share: a grid's high index bits, or all the base-3 digits
//   units         the codes of 32 values each; a row's last chunk holds only the units that it needs
//
// A strip is as many rows as a vector has words, interleaved word by word. One load thus gives the same word of each
// row, and no sum ever crosses lanes. Within a word, four neighbouring values (a quad) take the same bits of its four
// bytes, so that a shift and a mask leave them as a dot-product instruction wants them.
//
// Plain floats need no unpacking, so they are not interleaved: a strip's chunk holds each row's values in turn.
#pragma once

#include "common/layout.hpp"

namespace rudajit::host {

inline constexpr int chunk_values = 256;
inline constexpr int unit_values = 32;
inline constexpr int chunk_units = chunk_values / unit_values;
inline constexpr int unit_quads = unit_values / 4;
inline constexpr int trits_per_byte = 5;

/// `count` fields of `bits` bits each, from bit `first` of the header.
struct HeaderFields {
  int first = 0;
  int bits = 0;
  int count = 0;

  [[nodiscard]] constexpr int at(int index) const { return first + index * bits; }
  [[nodiscard]] constexpr int end() const { return at(count); }
};

/// Codes are split into planes of 8, 4, 2 or 1 bits, the widest at the bottom: 5 bits are 4 + 1. A plane of
/// `width` bits takes `width` words of a unit.
struct Plane {
  int width;
  int low_bit;  ///< of the code, and so also the plane's first word

  /// The plane that holds this bit of a code.
  static constexpr Plane holding(int bit, int code_bits) {
    Plane plane{8, 0};
    for (; (code_bits & plane.width) == 0 || bit >= plane.low_bit + plane.width; plane.width /= 2) {
      plane.low_bit += code_bits & plane.width;
    }
    return plane;
  }

  [[nodiscard]] constexpr int word(int quad) const { return low_bit + quad / (8 / width); }
  [[nodiscard]] constexpr int shift(int quad) const { return quad % (8 / width) * width; }
};

struct PackedLayout {
  explicit constexpr PackedLayout(const Layout& layout) {
    if (layout.family == Family::floats) {
      unit_words = layout.code_bits;
      return;
    }
    const bool grid = layout.family == Family::grid;
    const int groups = chunk_values / layout.group;
    const int scale_bits = bits_of(layout.encoding);
    flips = {0, 1, grid && layout.flip_span > 1 ? chunk_values / layout.flip_span : 0};
    scales = {flips.end(), scale_bits, chunk_values / layout.scale_span};
    minima = {scales.end(), scale_bits, layout.minimum_sign != 0 ? chunk_values / layout.values : 0};
    subscales = {minima.end(), layout.subscale_bits, layout.subscale_bits != 0 ? groups : 0};
    subminima = {subscales.end(), layout.subminimum_bits, layout.subminimum_bits != 0 ? groups : 0};
    header_words = divide_up(subminima.end(), 32);

    if (grid) {
      index_words = unit_quads / layout.entry_values;
      shared_words = (layout.entry_bits - 8) * index_words;
      unit_words = index_words + (layout.flip_span == 1 ? 1 : 0);
    } else if (layout.family == Family::base3) {
      shared_words = divide_up(chunk_values / 4, trits_per_byte);
    } else {
      unit_words = layout.code_bits;
    }
  }

  /// The first word of a unit. With the number of units, the size of a chunk.
  [[nodiscard]] constexpr int unit_at(int unit) const { return header_words + shared_words + unit * unit_words; }
  [[nodiscard]] constexpr int chunk_words() const { return unit_at(chunk_units); }

  [[nodiscard]] constexpr i64 row_words(i64 width) const {
    const int rest = static_cast<int>(width % chunk_values);
    return width / chunk_values * chunk_words() + (rest == 0 ? 0 : unit_at(divide_up(rest, unit_values)));
  }

  /// The word with bit 8 + `plane` of the entries in index word `word` of every unit. Unit u has bit u of each byte.
  [[nodiscard]] constexpr int high_bits_at(int plane, int word) const {
    return header_words + plane * index_words + word;
  }

  HeaderFields flips;
  HeaderFields scales;
  HeaderFields minima;
  HeaderFields subscales;
  HeaderFields subminima;
  int header_words = 0;
  int shared_words = 0;
  int unit_words = 0;
  int index_words = 0;  ///< a grid's unit: these, with the low byte of an entry in each byte, then a word of flips
};

template <class Format>
inline constexpr PackedLayout packed_layout{Format::layout};

}  // namespace rudajit::host
