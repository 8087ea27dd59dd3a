// A scale, 32 fifth bits, then the low four bits.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q5_0 {
  static constexpr Layout layout{
      .gguf_id = 6, .values = 32, .bytes = 22, .family = Family::affine, .code_bits = 5, .zero = 16};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto code(int j) { return join(striped_at<4, 16>(6, j), packed_at<1>(2, j)); }
};

}  // namespace rudajit::formats
