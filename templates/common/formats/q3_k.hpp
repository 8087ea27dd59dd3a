// 256 third bits, the low two bits, 16 six-bit subscales, then a scale.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q3_k {
  static constexpr Layout layout{.gguf_id = 11,
                                 .values = 256,
                                 .bytes = 110,
                                 .family = Family::affine,
                                 .code_bits = 3,
                                 .zero = 4,
                                 .group = 16,
                                 .subscale_bits = 6,
                                 .subscale_base = -32};

  static RJ_FN constexpr auto code(int j) { return join(striped_at<2, 32>(32, j), striped_at<1, 32>(0, j)); }
  static RJ_FN constexpr auto subscale(int g) { return join(striped_at<4, 8>(96, g), striped_at<2, 4>(104, g)); }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(108); }
};

}  // namespace rudajit::formats
