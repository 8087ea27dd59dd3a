// The codes of the grid family: codebook digits and flips.
#pragma once

#include "host/grid_entries.hpp"
#include "host/level_table.hpp"
#include "host/strip_chunk.hpp"

namespace rudajit::host {

template <class Format, int Offset>
struct GridCodes {
  static constexpr Layout layout = Format::layout;
  static constexpr PackedLayout packed = packed_layout<Format>;
  static_assert(layout.values == chunk_values && packed.flips.end() <= 32 && unit_values % layout.flip_span == 0);

  struct Unit {
    const GridEntries<Format>& entries;
    int index;
    Words flips;

    [[nodiscard]] RJ_FN Words quad(int quad) const {
      constexpr int flip_bit = layout.code_bits - 1;
      constexpr u32 digit_mask = in_each_byte((1U << flip_bit) - 1);
      const Words flipped = layout.flip_span == 1
                                ? move_bit(flips, quad, flip_bit)
                                : as<Words>(as<Ints>(move_bit(flips, 4 * quad / layout.flip_span, 31)) >> 31);
      return look_up_levels<Format, Offset>(blend_bits(digit_mask, entries.digits(index, quad), flipped));
    }
  };

  RJ_FN void open(StripChunk given) {
    chunk = given.words;
    entries.open(chunk);
  }

  [[nodiscard]] RJ_FN Unit unit(int index) const {
    if constexpr (layout.flip_span == 1) return {entries, index, chunk[packed.unit_at(index) + packed.index_words]};
    return {entries, index, chunk[0] >> index * (unit_values / layout.flip_span)};
  }

  GridEntries<Format> entries;
  const Words* chunk;
};

}  // namespace rudajit::host
