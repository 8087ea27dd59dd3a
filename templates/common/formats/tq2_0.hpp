// 256 two-bit codes, then a scale.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct tq2_0 {
  static constexpr Layout layout{
      .gguf_id = 35, .values = 256, .bytes = 66, .family = Family::affine, .code_bits = 2, .zero = 1};

  static RJ_FN constexpr auto code(int j) { return striped_at<2, 32>(0, j); }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(64); }
};

}  // namespace rudajit::formats
