// What the CPU's GGUF kernels are launched with. Both the kernels and their planning read this file.
#pragma once

#include "common/matrix.hpp"
#include "host/packed_layout.hpp"

namespace rudajit::host {

struct PackedMatrix {
  u8* data;
  i64 strip_bytes;
  int rows;
  int width;
  int strips;

  [[nodiscard]] constexpr int chunks() const { return divide_up(width, chunk_values); }
  [[nodiscard]] constexpr int values_of(int chunk) const { return lesser(chunk_values, width - chunk * chunk_values); }
  [[nodiscard]] constexpr int units_of(int chunk) const { return divide_up(values_of(chunk), unit_values); }
};

/// One of `parts` nearly equal parts of 0 to `count`.
struct Part {
  constexpr Part(i64 index, i64 parts, i64 count)
      : first(static_cast<int>(index * count / parts)), end(static_cast<int>((index + 1) * count / parts)) {}

  int first;
  int end;
};

/// One chunk of one row of activations, as the tiles read it: the values, a sum per group, and if rounded their scale.
/// The records of a chunk's rows lie together, so a tile finds its rows at fixed offsets.
struct Record {
  bool rounded;  ///< otherwise f32
  int group;     ///< of the sums; 0 for none, which makes rounded values 16 bits wide in place of 8

  [[nodiscard]] constexpr int value_bytes() const { return !rounded ? 4 : group == 0 ? 2 : 1; }
  [[nodiscard]] constexpr int sums_at() const { return chunk_values * value_bytes(); }
  [[nodiscard]] constexpr int scale_at() const { return sums_at() + (group == 0 ? 0 : chunk_values / group * 4); }
  /// The spare line of f32 records keeps a tile's rows in different cache sets.
  [[nodiscard]] constexpr int bytes() const { return rounded ? scale_at() + 4 : sums_at() + 64; }
};

inline constexpr Record short_record{true, 0};
/// A chunk's products of two such levels fit in 32 bits.
inline constexpr int most_short_level = 2047;

/// Only a minimum calls for sums of f32 activations.
constexpr Record float_record(const Layout& layout) { return {false, layout.minimum_sign != 0 ? layout.group : 0}; }

/// How a format's weights become the bytes of a dot product.
struct ByteScheme {
  /// `decodes_once`: the bytes serve many rows, so work on them is cheap.
  constexpr ByteScheme(const Layout& layout, LevelRange levels, bool has_vnni, bool decodes_once)
      : range(levels), group(layout.group) {
    if (has_vnni && decodes_once && layout.subscale_bits != 0) {
      const int least = layout.subscale_base;
      const int most = least + layout.subscale_step * ((1 << layout.subscale_bits) - 1);
      const LevelRange products{lesser(levels.least * most, levels.most * least),
                                greater(levels.most * most, levels.least * least)};
      if (products.most - products.least < 256) {
        folds_subscales = true;
        range = products;
        group = layout.scale_span;
      } else if (const int gain = 128 / greater(levels.most + 1, -levels.least);
                 gain >= least_gain && layout.family == Family::affine && layout.group < unit_values &&
                 layout.minimum_sign == 0) {
        merging_gain = gain;
        range = {-128, 127};
        group = unit_values;
      }
    }
    // Most dot products need one side unsigned. Only VNNI takes all 8 bits of that; elsewhere wide levels stay signed.
    offset = has_vnni || range.most - range.least < 128 ? -range.least : 0;
    record = {true, layout.minimum_sign != 0 ? layout.group : group};
  }

  /// Below this, merging would round by more than `fast` has to spare.
  static constexpr int least_gain = 4;

  /// Where not 0, a unit's two groups share the larger scale, divided by this, which halves the work on the sums.
  /// That group's levels stay exact, and the other's are rounded to 8 bits.
  int merging_gain = 0;
  bool folds_subscales = false;  ///< into the levels, where the products fit a byte
  LevelRange range;
  int group;       ///< values with one f32 scale
  int offset = 0;  ///< added to each level
  Record record{};
};

struct PackArguments {
  const u8* blocks;
  i64 row_bytes;
  PackedMatrix weight;  ///< the first of `matrices`, which follow one another
  i64 matrices;
  i64 strips_per_task;
};

struct DequantizeArguments {
  PackedMatrix weight;
  Matrix out;
  int tasks;
};

struct PrepareArguments {
  Matrix x;
  u8* records;
  int rows;
  int padded_rows;  ///< the rest are zero
  int width;
  int tasks;
  /// Sums of bytes are stored as integers times this; as floats where it is 0.
  int sum_factor;
};

struct MatmulArguments {
  PackedMatrix weight;
  const u8* records;
  Matrix out;
  Matrix bias;
  int rows;
  int padded_rows;
  int tasks;
  int prefetch_bytes;
};

/// A panel task's scratch holds its strips' chunk, decoded, and then its running sums. In vectors:
inline constexpr int panel_strip_vectors = chunk_values;

}  // namespace rudajit::host
