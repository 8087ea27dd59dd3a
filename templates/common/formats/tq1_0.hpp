// Runs of 32 and 16 bytes of five trits each, a run of 4 bytes of four, then a scale.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct tq1_0 {
  static constexpr Layout layout{
      .gguf_id = 34, .values = 256, .bytes = 54, .family = Family::base3, .code_bits = 2, .zero = 1};

  static RJ_FN constexpr Trit code(int j) {
    if (j < 160) return {j % 32, j / 32};
    if (j < 240) return {32 + j % 16, (j - 160) / 16};
    return {48 + j % 4, (j - 240) / 4};
  }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(52); }
};

}  // namespace rudajit::formats
