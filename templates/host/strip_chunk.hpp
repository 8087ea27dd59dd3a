// One chunk of one strip in memory, and where a row's words lie within its header or within a unit.
//
// Interleaved word by word, a strip of 16 rows gives each cache line to all of them, and so `gather` reads 16 times
// what it needs. In a bundled weight, each whole four words of a row stay together, and a line holds four rows'.
#pragma once

#include "host/arguments.hpp"
#include "host/simd.hpp"

namespace rudajit::host {

inline constexpr int bundle_words = 4;

/// How many of `count` words, from the first, a bundled weight has in bundles. Grids and base 3 have no shuffles to
/// spare.
template <class Format>
RJ_FN constexpr int bundled_words(int count) {
  constexpr Family family = Format::layout.family;
  const bool bundles = vector_bytes == line_bytes && (family == Family::affine || family == Family::table);
  return bundles ? count - count % bundle_words : 0;
}

/// In words, from the first of the four vectors that hold a bundle of each row.
RJ_FN constexpr unsigned bundle_at(unsigned row) { return row % bundle_words * lanes + row - row % bundle_words; }

/// From bundles to a vector for each word, and also back. No shuffle crosses 128 bits, so they are the cheapest kind.
template <class Format, int Count>
RJ_FN void reorder_words(const Words* from, bool bundled, Words* to) {
  RJ_UNROLL
  for (int i = 0; i < Count; ++i) to[i] = from[i];
  if (!bundled) [[likely]]
    return;
  const auto evens = [](Words a, Words b) RJ_INLINE {
    return opaque(shuffle(a, b, [](int j) { return j / 4 * 4 + j % 2 * 2 + j % 4 / 2 * lanes; }));
  };
  const auto odds = [](Words a, Words b) RJ_INLINE {
    return opaque(shuffle(a, b, [](int j) { return j / 4 * 4 + j % 2 * 2 + j % 4 / 2 * lanes + 1; }));
  };
  RJ_UNROLL
  for (int i = 0; i < bundled_words<Format>(Count); i += bundle_words) {
    const Words even[] = {evens(to[i], to[i + 1]), evens(to[i + 2], to[i + 3])};
    const Words odd[] = {odds(to[i], to[i + 1]), odds(to[i + 2], to[i + 3])};
    to[i] = evens(even[0], even[1]);
    to[i + 1] = evens(odd[0], odd[1]);
    to[i + 2] = odds(even[0], even[1]);
    to[i + 3] = odds(odd[0], odd[1]);
  }
}

struct StripChunk {
  const Words* words;
  int units;
  bool bundled;
};

/// It may lie past the weight's end, to be prefetched.
template <class Format>
RJ_FN StripChunk chunk_of(const PackedMatrix& weight, int strip, int chunk) {
  const auto* first = reinterpret_cast<const Words*>(weight.data + strip * weight.strip_bytes);
  return {first + i64{chunk} * packed_layout<Format>.chunk_words(), weight.units_of(chunk), weight.bundled};
}

}  // namespace rudajit::host
