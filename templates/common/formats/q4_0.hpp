// A scale, then 32 four-bit codes.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q4_0 {
  static constexpr Layout layout{
      .gguf_id = 2, .values = 32, .bytes = 18, .family = Family::affine, .code_bits = 4, .zero = 8};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto code(int j) { return striped_at<4, 16>(2, j); }
};

}  // namespace rudajit::formats
