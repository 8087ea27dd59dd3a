// 16 bytes of subscale and subminimum, 256 two-bit codes, a scale and a minimum.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q2_k {
  static constexpr Layout layout{.gguf_id = 10,
                                 .values = 256,
                                 .bytes = 84,
                                 .family = Family::affine,
                                 .code_bits = 2,
                                 .minimum_sign = -1,
                                 .group = 16,
                                 .subscale_bits = 4,
                                 .subminimum_bits = 4};

  static RJ_FN constexpr auto subscale(int g) { return bits<4>(byte_at(g), 0); }
  static RJ_FN constexpr auto subminimum(int g) { return bits<4>(byte_at(g), 4); }
  static RJ_FN constexpr auto code(int j) { return striped_at<2, 32>(16, j); }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(80); }
  static RJ_FN constexpr auto minimum() { return word_at(82); }
};

}  // namespace rudajit::formats
