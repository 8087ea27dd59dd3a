// A scale, the values' sum (which follows from the rest), then 32 signed bytes.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q8_1 {
  static constexpr Layout layout{
      .gguf_id = 9, .values = 32, .bytes = 36, .family = Family::affine, .code_bits = 8, .zero = 128};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto value_sum() { return word_at(2); }
  static RJ_FN constexpr auto code(int j) { return SignedByte{4 + j}; }
};

}  // namespace rudajit::formats
