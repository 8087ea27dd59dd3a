// A scale, then 128 bits that stand for -1 and 1.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q1_0 {
  static constexpr Layout layout{
      .gguf_id = 41, .values = 128, .bytes = 18, .family = Family::affine, .code_bits = 1, .code_step = 2, .zero = 1};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto code(int j) { return packed_at<1>(2, j); }
};

}  // namespace rudajit::formats
