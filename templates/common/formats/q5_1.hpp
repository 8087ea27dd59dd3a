// A scale, a minimum, 32 fifth bits, then the low four bits.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q5_1 {
  static constexpr Layout layout{
      .gguf_id = 7, .values = 32, .bytes = 24, .family = Family::affine, .code_bits = 5, .minimum_sign = 1};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto minimum() { return word_at(2); }
  static RJ_FN constexpr auto code(int j) { return join(striped_at<4, 16>(8, j), packed_at<1>(4, j)); }
};

}  // namespace rudajit::formats
