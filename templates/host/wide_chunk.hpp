// One chunk of one strip as the weights themselves, in the form that the activations have: for many rows of them.
// After `open`, `word(j)` has word j of each row.
#pragma once

#include "host/float_chunk.hpp"
#include "host/rounding.hpp"
#include "host/row_chunk.hpp"

namespace rudajit::host {

template <class Format, Form As>
struct WideChunk {
  static constexpr Layout layout = Format::layout;
  static constexpr int unit_words = unit_values * wide_record(As, layout).value_bytes() / 4;
#ifdef __AVX512BF16__
  /// Left as pairs, a panel of bf16 fits the first cache. These processors have idle pipes to widen them on.
  static constexpr bool widens_late =
      As == Form::float32 && layout.family == Family::floats && layout.encoding == Encoding::bf16;
#else
  static constexpr bool widens_late = false;
#endif
  static constexpr int kept_words = widens_late ? unit_words / 2 : unit_words;

  RJ_FN void open(StripChunk chunk) {
    if constexpr (layout.family == Family::floats) {
      PlainRows<Format> rows;
      rows.open(chunk);
      open_plain(rows, chunk.units);
    } else {
      open_quantized(chunk);
    }
  }

  /// Word `first + i`, where `first` is even.
  [[nodiscard]] RJ_FN Words word(i64 first, int i) const {
    if constexpr (!widens_late) return words[first + i];
    const Words pair = words[(first >> 1) + i / 2];
    return i % 2 == 0 ? pair << 16 : pair & 0xffff0000U;
  }

  Words words[chunk_units * kept_words];
  Floats scale[As == Form::rounded ? 1 : 0];  ///< of each row

 private:
  /// Neighbouring values in a word, from a vector of even ones and one of odd ones, or from two whole runs.
  template <bool Interleaves>
  static RJ_FN Words bf16_pairs([[maybe_unused]] Floats first, [[maybe_unused]] Floats second) {
    Shorts both{};
#ifdef __AVX512BF16__
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(first), "v"(second));
#endif
    return as<Words>(Interleaves ? shuffle(both, both, [](int j) { return j / 2 + j % 2 * lanes; }) : both);
  }

  RJ_FN void open_quantized(StripChunk chunk) {
    FloatChunk<Format> source;
    source.open(chunk);
#pragma nounroll
    for (int u = 0; u < chunk.units; ++u) {
      const auto unit = source.unit(u);
      const auto value = [&](int j) RJ_INLINE {
        const i64 group = group_of<layout.group>(u, j);
        const Floats scaled = unit.level(j) * source.scales.scale[group];
        return layout.minimum_sign != 0 ? scaled + source.scales.minimum[group] : scaled;
      };
      RJ_UNROLL
      for (int j = 0; j < unit_words; ++j) {
        if constexpr (As == Form::float32) {
          words[u * unit_words + j] = as<Words>(value(j));
        } else {
          words[u * unit_words + j] = bf16_pairs<true>(value(2 * j), value(2 * j + 1));
        }
      }
    }
  }

  /// `word_vector(row, i)` gives vector i of a row's words.
  template <class Source>
  RJ_FN void interleave(int units, const Source& word_vector) {
#pragma nounroll
    for (i64 i = 0; i < units * (kept_words / lanes); ++i) {
      Words square[lanes];
      RJ_UNROLL
      for (int row = 0; row < lanes; ++row) square[row] = word_vector(row, i);
      transpose(square);
      RJ_UNROLL
      for (int j = 0; j < lanes; ++j) words[i * lanes + j] = square[j];
    }
  }

  RJ_FN void open_plain(const PlainRows<Format>& rows, int units) {
    if constexpr (As == Form::float32 && !widens_late) {
      interleave(units, [&](int row, i64 i) RJ_INLINE { return as<Words>(rows.values(row, i)); });
    } else if constexpr (As == Form::rounded) {
      round_plain(rows, units);
    } else if constexpr (layout.encoding == Encoding::bf16) {
      interleave(units, [&](int row, i64 i) RJ_INLINE { return rows.words(row, i); });
    } else {
      interleave(units, [&](int row, i64 i) RJ_INLINE {
        return bf16_pairs<false>(rows.values(row, 2 * i), rows.values(row, 2 * i + 1));
      });
    }
  }

  /// To 12 bits, which x86 multiplies twice as fast as f32.
  RJ_FN void round_plain(const PlainRows<Format>& rows, int units) {
    Ints magnitudes[lanes] = {};
#pragma nounroll
    for (i64 i = 0; i < units * (unit_values / lanes); ++i) {
      RJ_UNROLL
      for (int row = 0; row < lanes; ++row) magnitudes[row] = larger_magnitude(magnitudes[row], rows.values(row, i));
    }
    transpose(magnitudes);
    RJ_UNROLL
    for (int i = 1; i < lanes; ++i) magnitudes[0] = __builtin_elementwise_max(magnitudes[0], magnitudes[i]);

    const Rounding<most_short_level, Floats> rounding(as<Floats>(magnitudes[0]));
    scale[0] = rounding.scale;
    interleave(units, [&](int row, i64 i) RJ_INLINE {
      const Rounding<most_short_level, float> own = rounding.of_lane(row);
      return as<Words>(shuffle(as<Shorts>(own(rows.values(row, 2 * i))), as<Shorts>(own(rows.values(row, 2 * i + 1))),
                               [](int j) { return 2 * j; }));
    });
  }
};

}  // namespace rudajit::host
