// A scale, a minimum, then 32 four-bit codes.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q4_1 {
  static constexpr Layout layout{
      .gguf_id = 3, .values = 32, .bytes = 20, .family = Family::affine, .code_bits = 4, .minimum_sign = 1};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto minimum() { return word_at(2); }
  static RJ_FN constexpr auto code(int j) { return striped_at<4, 16>(4, j); }
};

}  // namespace rudajit::formats
