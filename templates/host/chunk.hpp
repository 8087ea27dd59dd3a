// One chunk of one strip, as the tiles read it. After `open`, `unit(u).quad(q)` gives level + offset as bytes.
#pragma once

#include "host/arguments.hpp"
#include "host/grid_unit.hpp"
#include "host/plane_unit.hpp"
#include "host/scales.hpp"

namespace rudajit::host {

template <class Format>
RJ_FN const Words* chunk_of(const PackedMatrix& weight, int strip, int chunk) {
  return reinterpret_cast<const Words*>(weight.data + strip * weight.strip_bytes) +
         i64{chunk} * packed_layout<Format>.chunk_words();
}

/// Decodes each unit when it is asked for: for few rows of activations.
template <class Format, int Offset>
struct PackedChunk {
  static constexpr Layout layout = Format::layout;
  static constexpr int offset = Offset;

  RJ_FN void open(const Words* chunk, int /*units*/) {
    words = chunk;
    scales.decode(chunk);
  }

  static RJ_FN auto unit(const Words* chunk, int index) {
    if constexpr (layout.family == Family::grid) {
      return GridUnit<Format, Offset>(chunk, index);
    } else {
      return PlaneUnit<Format, Offset>(chunk, index);
    }
  }
  [[nodiscard]] RJ_FN auto unit(int index) const { return unit(words, index); }

  Scales<Format> scales;
  const Words* words;
};

/// Decodes all its units at once: for many rows.
template <class Format, int Offset>
struct ExpandedChunk {
  static constexpr Layout layout = Format::layout;
  static constexpr int offset = Offset;

  struct Unit {
    const Words* quads;
    [[nodiscard]] RJ_FN Words quad(int index) const { return quads[index]; }
  };

  RJ_FN void open(const Words* chunk, int units) {
    scales.decode(chunk);
    if constexpr (layout.family == Family::base3) {
      expand_trits(chunk + packed_layout<Format>.header_words);
    } else {
#pragma nounroll
      for (int u = 0; u < units; ++u) {
        const auto unit = PackedChunk<Format, Offset>::unit(chunk, u);
        RJ_UNROLL
        for (int q = 0; q < unit_quads; ++q) quads[u * unit_quads + q] = unit.quad(q);
      }
    }
  }

  [[nodiscard]] RJ_FN Unit unit(int index) const { return {quads + index * unit_quads}; }

  Scales<Format> scales;
  Words quads[round_up(chunk_values / 4, trits_per_byte)];

 private:
  /// A fraction's leading base-3 digit says which third it is in, and tripling it brings up the next.
  RJ_FN void expand_trits(const Words* fractions) {
    static_assert(layout.code_step == 1 && Offset == layout.zero);
#pragma nounroll
    for (int word = 0; word < packed_layout<Format>.shared_words; ++word) {
      auto fraction = as<Bytes>(fractions[word]);
      RJ_UNROLL
      for (int digit = 0; digit < trits_per_byte; ++digit) {
        const Bytes upper = fraction > 170 ? splat<u8>(2) : splat<u8>(1);
        quads[word * trits_per_byte + digit] = as<Words>(fraction > 85 ? upper : Bytes{});
        Bytes doubled = fraction + fraction;
        settle(doubled);
        fraction += doubled;
      }
    }
  }
};

/// The chunk for few rows. Base-3 digits do not fall into units, so they are always expanded.
template <class Format, int Offset>
using DirectChunk =
    Choose<Format::layout.family == Family::base3, ExpandedChunk<Format, Offset>, PackedChunk<Format, Offset>>;

}  // namespace rudajit::host
