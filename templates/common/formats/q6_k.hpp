// The low four bits of 256 codes, their high two bits, 16 signed subscales, then a scale.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q6_k {
  static constexpr Layout layout{.gguf_id = 14,
                                 .values = 256,
                                 .bytes = 210,
                                 .family = Family::affine,
                                 .code_bits = 6,
                                 .zero = 32,
                                 .group = 16,
                                 .subscale_bits = 8,
                                 .subscale_base = -128};

  static RJ_FN constexpr auto code(int j) { return join(striped_at<4, 64>(0, j), striped_at<2, 32>(128, j)); }
  static RJ_FN constexpr auto subscale(int g) { return SignedByte{192 + g}; }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(208); }
};

}  // namespace rudajit::formats
