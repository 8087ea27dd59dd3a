// The codes of the base-3 family. Five to a byte, they do not fall into units, so a whole chunk is decoded at once.
#pragma once

#include "host/strip_chunk.hpp"

namespace rudajit::host {

/// A unit whose quads lie ready in memory.
template <class Quad>
struct StoredUnit {
  const Quad* quads;

  [[nodiscard]] RJ_FN Quad quad(int index) const { return quads[index]; }
  [[nodiscard]] RJ_FN Quad code_quad(int index) const { return quads[index]; }
};

template <class Format, int Offset>
struct TritCodes {
  static constexpr PackedLayout packed = packed_layout<Format>;
  static_assert(Format::layout.code_step == 1 && Offset == Format::layout.zero);

  RJ_FN void open(StripChunk chunk) {
#pragma nounroll
    for (int word = 0; word < packed.shared_words; ++word) {
      auto fractions = as<Bytes>(chunk.words[packed.header_words + word]);
      RJ_UNROLL
      for (int digit = 0; digit < trits_per_byte; ++digit) {
        // A fraction's leading digit says which third of 256 it is in, and tripling it brings up the next.
        quads[word * trits_per_byte + digit] = as<Words>(one_if_above(fractions, 85) + one_if_above(fractions, 170));
        fractions += opaque(fractions + fractions);
      }
    }
  }

  [[nodiscard]] RJ_FN StoredUnit<Words> unit(int index) const { return {quads + index * unit_quads}; }

  static RJ_FN Bytes one_if_above(Bytes bytes, u8 limit) {
    // Seeing the 1, the compiler would make this a comparison, which takes twice as long.
    return __builtin_elementwise_min(__builtin_elementwise_sub_sat(bytes, splat(limit)), opaque(splat<u8>(1)));
  }

  Words quads[packed.shared_words * trits_per_byte];
};

}  // namespace rudajit::host
