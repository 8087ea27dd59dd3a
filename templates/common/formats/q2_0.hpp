// A scale, then 64 two-bit codes.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q2_0 {
  static constexpr Layout layout{
      .gguf_id = 42, .values = 64, .bytes = 18, .family = Family::affine, .code_bits = 2, .zero = 1};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto code(int j) { return packed_at<2>(2, j); }
};

}  // namespace rudajit::formats
