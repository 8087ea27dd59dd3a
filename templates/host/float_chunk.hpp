// One quantized chunk of one strip in f32. After `open`, `unit(u).level(j)` gives level j of each row.
#pragma once

#include "host/chunk.hpp"

namespace rudajit::host {

/// Byte `index` of each word, in place of the zero low byte of `rest`.
RJ_FN Words byte_over(Words words, int index, u32 rest) {
#ifdef __AVX512VBMI__
  const Words picks = lane_numbers() * 4 + (0x43424100U + index);
  return as<Words>(__builtin_ia32_vpermi2varqi512(as<Chars>(words), as<Chars>(picks), as<Chars>(splat(rest))));
#else
  return ((words >> 8 * index) & 255U) | rest;
#endif
}

/// The table's element that the low bits of each word name.
RJ_FN Floats permute(Floats table, Words index) {
#ifdef RJ_X86
  return RJ_X86(permvarsf)(table, as<Ints>(index));
#else
  return __builtin_shufflevector(table, index % lanes);
#endif
}

template <class Format>
struct LevelChunk : PackedChunk<Format, -level_range<Format>().least> {
  static constexpr int offset = -level_range<Format>().least;

  struct Unit {
    Words quads[unit_quads];

    /// Under the exponent of 2^23, a byte reads as 2^23 more than itself.
    [[nodiscard]] RJ_FN Floats level(int j) const {
      return as<Floats>(byte_over(quads[j / 4], j % 4, as<u32>(0x1p23F))) - (0x1p23F + offset);
    }
  };

  [[nodiscard]] RJ_FN Unit unit(int index) const {
    const auto bytes = this->codes.unit(index);
    Unit unit;
    RJ_UNROLL
    for (int q = 0; q < unit_quads; ++q) unit.quads[q] = opaque(bytes.quad(q));
    return unit;
  }
};

/// Codes narrow enough to index a vector: one permute makes the f32, and one shift serves all that the index holds.
template <class Format>
struct PermutedChunk : PackedChunk<Format, 0> {
  static constexpr int bits = Format::layout.code_bits;
  static constexpr int index_codes = lanes == 16 ? 4 / bits : 2 / bits;

  struct Unit {
    typename PlaneCodes<Format, 0>::Unit codes;

    [[nodiscard]] RJ_FN Floats level(int j) const {
      constexpr Plane plane = Plane::holding(0, bits);
      const int place = j / 4 % index_codes;
      const Words index = codes.words[plane.word(j / 4)] >> (j % 4 * 8 + plane.shift(j / 4 - place));
      return permute(levels(place, IndicesTo<lanes>{}), index);
    }
  };

  template <int... Index>
  static RJ_FN Floats levels(int place, Indices<int, Index...> /*all*/) {
    return Floats{static_cast<float>(level_of<Format>((Index >> place * bits) % (1 << bits)))...};
  }

  [[nodiscard]] RJ_FN Unit unit(int index) const { return {this->codes.unit(index)}; }
};

template <class Format>
inline constexpr bool indexes_a_vector =
    (Format::layout.family == Family::affine || Format::layout.family == Family::table) && lanes >= 8 &&
    (Format::layout.code_bits <= 2 || (Format::layout.code_bits == 4 && lanes == 16));

template <class Format>
using FloatChunk = Choose<indexes_a_vector<Format>, PermutedChunk<Format>, LevelChunk<Format>>;

}  // namespace rudajit::host
