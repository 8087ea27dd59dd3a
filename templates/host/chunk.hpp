// One chunk of one strip, as bytes. After `open`, `unit(u).quad(q)` gives level + offset of four values of each row.
#pragma once

#include "host/arguments.hpp"
#include "host/byte_dot.hpp"
#include "host/grid_codes.hpp"
#include "host/plane_codes.hpp"
#include "host/scales.hpp"
#include "host/trit_codes.hpp"

namespace rudajit::host {

template <class Format, bool Expanded>
inline constexpr ByteScheme byte_scheme{Format::layout, level_range<Format>(), byte_product, Expanded};

template <class Format, int Offset>
using Codes =
    Choose<Format::layout.family == Family::grid, GridCodes<Format, Offset>,
           Choose<Format::layout.family == Family::base3, TritCodes<Format, Offset>, PlaneCodes<Format, Offset>>>;

/// Leaves what it can to be decoded in registers: for few rows of activations.
template <class Format, int Offset>
struct PackedChunk {
  RJ_FN void open(StripChunk chunk) {
    scales.decode(chunk);
    codes.open(chunk);
  }

  [[nodiscard]] RJ_FN auto unit(int index) const { return codes.unit(index); }

  Scales<Format> scales;
  Codes<Format, Offset> codes;
};

template <class Format>
struct ByteChunk : PackedChunk<Format, byte_scheme<Format, false>.offset> {
  static constexpr bool splits = false;

  static RJ_FN Shorts run_weight(int /*unit*/, int /*j*/) { return splat<i16>(1); }
};

/// Decodes all its units at once: for many rows.
template <class Format>
struct ExpandedChunk {
  static constexpr ByteScheme scheme = byte_scheme<Format, true>;
  static constexpr int code_offset = byte_scheme<Format, false>.offset;
  static constexpr bool splits = scheme.is_signed() && !takes_signed_weights;
  using Quad = Choose<splits, SplitQuad, Words>;

  RJ_FN void open(StripChunk chunk) {
    scales.decode(chunk);
    if constexpr (scheme.weighs_runs) {
      RJ_UNROLL
      for (Ints& subscale : scales.subscale) subscale = as<Ints>(in_both_halves(as<Words>(subscale)));
    }
    Codes<Format, code_offset> codes;
    codes.open(chunk);
#pragma nounroll
    for (int u = 0; u < chunk.units; ++u) {
      const auto unit = codes.unit(u);
      Words decoded[unit_quads];
      RJ_UNROLL
      for (int q = 0; q < unit_quads; ++q) {
        decoded[q] = unit.quad(q);
        if constexpr (scheme.folds_subscales) {
          decoded[q] = fold(decoded[q], scales.subscale[group_of<Format::layout.group>(u, 4 * q)]);
        }
      }
      if constexpr (scheme.merging_gain != 0) merge_groups(decoded, u);
      RJ_UNROLL
      for (int q = 0; q < unit_quads; ++q) {
        if constexpr (splits) {
          split(decoded[q], u, q);
        } else {
          quads[u * unit_quads + q] = decoded[q];
        }
      }
    }
  }

  [[nodiscard]] RJ_FN StoredUnit<Quad> unit(int index) const { return {quads + index * unit_quads}; }

  /// What the run with value j of a unit is multiplied by, in both halves of each word.
  [[nodiscard]] RJ_FN Shorts run_weight(int unit, int j) const {
    return scheme.weighs_runs ? as<Shorts>(scales.subscale[group_of<Format::layout.group>(unit, j)]) : splat<i16>(1);
  }

  /// The shortfall is what zeros would fall short by.
  RJ_FN void split(Words quad, int u, int q) {
    const SplitQuad parts = quads[u * unit_quads + q] = SplitQuad::of(quad);
    Ints& total = shortfall[group_of<scheme.group>(u, 4 * q)];
    ByteDot<true> zeros;
    zeros.start(Ints{});
    zeros.start_run(Shorts{});
    zeros.add(parts, Words{});
    zeros.end_run(run_weight(u, 4 * q));
    total = ((u * unit_values + 4 * q) % scheme.group == 0 ? Ints{} : total) - zeros.total();
  }

  static RJ_FN Words in_both_halves(Words words) { return words << 16 | (words & 0xffff); }

  /// Every result fits its byte, so a whole word can be multiplied at once: the carries between bytes cancel.
  static RJ_FN Words fold(Words quad, Ints subscale) {
    return (quad - in_each_byte(code_offset)) * as<Words>(subscale) + in_each_byte(scheme.offset);
  }

  /// Unit u's scale takes the place of group u's, which has been used by then.
  RJ_FN void merge_groups(Words (&decoded)[unit_quads], int u) {
    constexpr float gain = scheme.merging_gain;
    const Floats own[] = {scales.scale[2 * u], scales.scale[2 * u + 1]};
    const Floats larger = __builtin_elementwise_abs(own[0]) >= __builtin_elementwise_abs(own[1]) ? own[0] : own[1];
    scales.scale[u] = larger * (1 / gain);
    const Floats per_scale = 128 * gain / larger;
    RJ_UNROLL
    for (int g = 0; g < 2; ++g) {
      // In 128ths. The floor keeps the least level times -gain within a byte, and stands in for 0 / 0.
      const Floats ratio = __builtin_elementwise_maxnum(own[g] * per_scale, splat<float>(3 - 128 * gain));
      const auto factor = as<Words>(convert<Ints>(__builtin_elementwise_roundeven(ratio)));
      RJ_UNROLL
      for (int q = g * unit_quads / 2; q < (g + 1) * unit_quads / 2; ++q) {
        decoded[q] = rescale(decoded[q], as<Shorts>(in_both_halves(factor)));
      }
    }
  }

  /// Each level times factor / 128, rounded.
  static RJ_FN Words rescale(Words quad, [[maybe_unused]] Shorts factor) {
#ifdef RJ_X86
    const auto levels = as<Shorts>(as<Bytes>(quad) - u8{code_offset});
    const Shorts even = RJ_X86(pmulhrsw)(levels << 8, factor);
    const Shorts odd = RJ_X86(pmulhrsw)(levels & i16{-256}, factor);
    quad = blend_bits(0x00ff00ff, as<Words>(even), as<Words>(odd << 8));
#endif
    return quad ^ in_each_byte(128);
  }

  Scales<Format, scheme.folds_subscales || scheme.weighs_runs> scales;
  Quad quads[chunk_values / 4];
  Ints shortfall[splits ? chunk_values / scheme.group : 0];  ///< of each group
};

}  // namespace rudajit::host
