// What a format is made of. Value j of a block, in group g = j / group, is
//
//   scale * unit * (subscale_step * subscale(g) + subscale_base) * level(j)  +  minimum_sign * minimum * subminimum(g)
//
// A format is a struct with a `layout` and these functions, which give locations (location.hpp):
//   code(j)         affine, table, base 3, floats: value j's code
//   entry(i)        grid: the codebook index of values i * entry_values onwards
//   flips(i)        grid: the bits that flip values 8i onwards, or the one bit for values i * flip_span onwards
//   scale(i)        the float scale of values i * scale_span onwards
//   minimum()       where minimum_sign is set
//   subscale(g), subminimum(g)   where their widths are set; otherwise they count as 1
// The table and grid families add `level(code)`. A grid's code is a codebook digit with its flip bit above it, and
// `codebook()` gives the entries: value i's digit is in bits 4i onwards.
#pragma once

#include "common/location.hpp"
#include "common/numbers.hpp"

namespace rudajit {

enum class Family : int { floats, affine, table, grid, base3 };

struct Layout {
  int gguf_id;
  int values;  ///< of a block
  int bytes;   ///< of a block
  Family family;

  int code_bits = 0;  ///< a grid's include the flip bit
  int code_step = 1;  ///< affine and base 3: level = code_step * code - zero
  int zero = 0;

  int entry_bits = 0;
  int entry_values = 0;
  int flip_span = 1;

  Encoding encoding = Encoding::f16;  ///< of the scale and the minimum; of the values, in the floats family
  int scale_span = values;
  float unit = 1;
  int minimum_sign = 0;

  int group = scale_span;
  int subscale_bits = 0;
  int subscale_step = 1;
  int subscale_base = 0;
  int subminimum_bits = 0;
};

/// The integer that a code stands for.
template <class Format>
RJ_FN constexpr int level_of(int code) {
  constexpr Layout layout = Format::layout;
  if constexpr (layout.family == Family::table || layout.family == Family::grid) {
    return Format::level(code);
  } else {
    return layout.code_step * code - layout.zero;
  }
}

struct LevelRange {
  int least;
  int most;
};

template <class Format>
RJ_FN constexpr LevelRange level_range() {
  constexpr Layout layout = Format::layout;
  const int codes = layout.family == Family::base3 ? 3 : 1 << layout.code_bits;
  LevelRange range{level_of<Format>(0), level_of<Format>(0)};
  for (int code = 1; code < codes; ++code) {
    range = {lesser(range.least, level_of<Format>(code)), greater(range.most, level_of<Format>(code))};
  }
  return range;
}

}  // namespace rudajit
