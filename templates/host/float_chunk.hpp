// One chunk of one strip in f32. After `open`, `unit(u).level(j)` gives value j of each row; where the chunk is
// `scaled`, its group's scale and minimum are still to be applied.
#pragma once

#include "host/chunk.hpp"

namespace rudajit::host {

template <class Format>
struct PlainChunk {
  static constexpr Layout layout = Format::layout;
  static constexpr bool scaled = false;

  struct Unit {
    const Words* words;

    [[nodiscard]] RJ_FN Floats level(int j) const {
      return decode_floats<layout.encoding>(words[j * layout.code_bits / 32] >> j * layout.code_bits % 32);
    }
  };

  RJ_FN void open(const Words* chunk, int /*units*/) { words = chunk; }
  [[nodiscard]] RJ_FN Unit unit(int index) const { return {words + packed_layout<Format>.unit_at(index)}; }

  const Words* words;
};

template <class Format>
struct LevelChunk : DirectChunk<Format, -level_range<Format>().least> {
  using Base = DirectChunk<Format, -level_range<Format>().least>;
  static constexpr bool scaled = true;

  template <class Quads>
  struct Unit {
    Quads quads;

    /// Under the exponent of 2^23, a byte reads as 2^23 more than itself.
    [[nodiscard]] RJ_FN Floats level(int j) const {
      const Words byte = (quads.quad(j / 4) >> j % 4 * 8) & 255U;
      return as<Floats>(byte | as<u32>(0x1p23F)) - (0x1p23F + Base::offset);
    }
  };

  [[nodiscard]] RJ_FN auto unit(int index) const { return Unit<decltype(Base::unit(0))>{Base::unit(index)}; }
};

/// For few rows of activations.
template <class Format>
using FloatChunk = Choose<Format::layout.family == Family::floats, PlainChunk<Format>, LevelChunk<Format>>;

/// The weights themselves, all at once: for many rows, and for `dequantize`.
template <class Format>
struct ValueChunk {
  static constexpr Layout layout = Format::layout;

  RJ_FN void open(const Words* chunk, int units) {
    FloatChunk<Format> source;
    source.open(chunk, units);
#pragma nounroll
    for (int u = 0; u < units; ++u) {
      const auto unit = source.unit(u);
      RJ_UNROLL
      for (int j = 0; j < unit_values; ++j) {
        Floats value = unit.level(j);
        if constexpr (FloatChunk<Format>::scaled) {
          const int group = group_of<Format>(u, j);
          value *= source.scales.scale[group];
          if constexpr (layout.minimum_sign != 0) value += source.scales.minimum[group];
        }
        values[u * unit_values + j] = value;
      }
    }
  }

  Floats values[chunk_values];
};

}  // namespace rudajit::host
