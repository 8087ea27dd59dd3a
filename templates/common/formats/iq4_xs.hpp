// A scale, the high and the low bits of 8 subscales, then 256 four-bit codes.
#pragma once

#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct iq4_xs : Iq4Levels {
  static constexpr Layout layout{.gguf_id = 23,
                                 .values = 256,
                                 .bytes = 136,
                                 .family = Family::table,
                                 .code_bits = 4,
                                 .group = 32,
                                 .subscale_bits = 6,
                                 .subscale_base = -32};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto subscale(int g) { return join(packed_at<4>(4, g), bits<2>(word_at(2), 2 * g)); }
  static RJ_FN constexpr auto code(int j) { return striped_at<4, 16>(8, j); }
};

}  // namespace rudajit::formats
