// How activations and weights meet in the CPU's matmul. Both the kernels and their planning read this file.
#pragma once

#include "host/packed_layout.hpp"

namespace rudajit::host {

/// What activations are multiplied as.
enum class Form : int { float32, bfloat16, rounded };

/// The same as comptime parameters.
namespace forms {
using float32 = Constant<static_cast<int>(Form::float32)>;
using bfloat16 = Constant<static_cast<int>(Form::bfloat16)>;
using rounded = Constant<static_cast<int>(Form::rounded)>;
}  // namespace forms

/// One chunk of one row of activations, as the tiles read it: the values, a sum per group, and if rounded their scale.
/// The records of a chunk's rows lie together, so a tile finds its rows at fixed offsets.
struct Record {
  Form form;
  int group;  ///< of the sums; 0 for none, which makes rounded values 16 bits wide in place of 8
  /// Each so many rounded values have a unit of their own, the scale times a power of two. A real model's few large
  /// activations then coarsen their neighbours alone.
  int step = chunk_values;

  [[nodiscard]] constexpr bool rounded() const { return form == Form::rounded; }
  [[nodiscard]] constexpr int value_bytes() const { return form == Form::float32 ? 4 : group == 0 ? 2 : 1; }
  [[nodiscard]] constexpr int sums_at() const { return chunk_values * value_bytes(); }
  [[nodiscard]] constexpr int steps() const { return chunk_values / step; }
  /// A word for each step: 1.5 * 2^23 times its power, as a float; for ByteProduct::pairs, the power in both halves.
  [[nodiscard]] constexpr int powers_at() const { return sums_at() + (group == 0 ? 0 : chunk_values / group * 4); }
  [[nodiscard]] constexpr int scale_at() const { return powers_at() + (steps() == 1 ? 0 : steps() * 4); }
  /// The spare line of float records keeps a tile's rows in different cache sets.
  [[nodiscard]] constexpr int bytes() const { return rounded() ? scale_at() + 4 : sums_at() + 64; }
};

/// A chunk's products of two such levels fit in 32 bits.
inline constexpr int most_short_level = 2047;

/// For values wider than a byte. Only a minimum calls for sums of them, and only beside f32 levels.
constexpr Record wide_record(Form form, const Layout& layout) {
  return {form, form == Form::float32 && layout.minimum_sign != 0 ? layout.group : 0};
}

/// What a target multiplies bytes with.
enum class ByteProduct : int {
  pairs,           ///< two products to 16 bits; on x86 one side is unsigned, and the pair must not overflow
  signed_quads,    ///< four products to 32 bits
  unsigned_quads,  ///< the same, with unsigned weights
};

/// How a format's weights become the bytes of a dot product.
struct ByteScheme {
  /// `decodes_once`: the bytes serve many rows, so work on them is cheap.
  constexpr ByteScheme(const Layout& layout, LevelRange levels, ByteProduct product, bool decodes_once)
      : range(levels), group(layout.group) {
    const bool full_bytes = product == ByteProduct::unsigned_quads;
    if (decodes_once && layout.subscale_bits != 0) choose_subscaling(layout, product);
    // Most dot products need one side unsigned. Where they cannot take all 8 bits of that, wide levels stay signed.
    offset = full_bytes || range.most - range.least < 128 ? -range.least : 0;
    if (product == ByteProduct::pairs) choose_run(layout, decodes_once);
    const int offset_span = run == 0 ? group : offset != 0 ? run : layout.group;
    record = {Form::rounded, layout.minimum_sign != 0 ? layout.group : offset_span,
              weighs_runs ? chunk_values : greater(group, unit_values)};
  }

  [[nodiscard]] constexpr bool is_signed() const { return range.least + offset != 0; }

  /// Where not 0, a unit's two groups share the larger scale, divided by this, which halves the work on the sums.
  /// That group's levels stay exact, and the other's are rounded to 8 bits.
  int merging_gain = 0;
  bool folds_subscales = false;  ///< into the levels, where the products fit a byte
  bool weighs_runs = false;      ///< by their subscales, as they are widened to 32 bits
  LevelRange range;
  int group;       ///< values with one f32 scale
  int offset = 0;  ///< added to each level
  /// With pairs, the values whose products go to two 16-bit sums, two values at a time in turn. The sums start from
  /// minus the offset's share, and may wrap on the way.
  int run = 0;
  /// The magnitudes of the activations in one such sum may average this much.
  int most_mean = 127;
  Record record{};

 private:
  /// Whether a 16-bit sum of n products takes Gaussian activations with little more rounding: in 8 bits, n of their
  /// magnitudes sum to about 32 n, give or take 25 times the root of n.
  static constexpr bool sum_fits(LevelRange levels, int n) {
    const i64 spare = most_sum(levels) - 32 * n;
    return spare > 0 && spare * spare >= i64{53} * 53 * n;
  }

  static constexpr int most_sum(LevelRange levels) { return 32767 / greater(levels.most, -levels.least); }

  constexpr void choose_subscaling(const Layout& layout, ByteProduct product) {
    // Below this, merging would round by more than `fast` has to spare.
    constexpr int least_gain = 4;
    const bool full_bytes = product == ByteProduct::unsigned_quads;
    const int least = layout.subscale_base;
    const int most = least + layout.subscale_step * ((1 << layout.subscale_bits) - 1);
    const LevelRange products{lesser(range.least * most, range.most * least),
                              greater(range.most * most, range.least * least)};
    const int gain = 128 / greater(range.most + 1, -range.least);
    if (full_bytes ? products.most - products.least < 256 : sum_fits(products, unit_values / 2)) {
      folds_subscales = true;
      range = products;
      group = layout.scale_span;
    } else if (product == ByteProduct::pairs) {
      weighs_runs = true;
      group = layout.scale_span;
    } else if (full_bytes && gain >= least_gain && layout.family == Family::affine && layout.group < unit_values &&
               layout.minimum_sign == 0) {
      merging_gain = gain;
      range = {-128, 127};
      group = unit_values;
    }
  }

  constexpr void choose_run(const Layout& layout, bool decodes_once) {
    run = folds_subscales ? unit_values : lesser(layout.group, unit_values);
    while (!sum_fits(range, run / 2)) run /= 2;
    // Rounding adds up to a half to each, and a SplitQuad one more.
    most_mean = lesser(127, (2 * most_sum(range) - run / 2) / run - (decodes_once && is_signed() ? 1 : 0));
  }
};

}  // namespace rudajit::host
