// An f32 scale, 256 signed bytes, then 16 sums of them (which follow from the rest).
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q8_k {
  static constexpr Layout layout{.gguf_id = 15,
                                 .values = 256,
                                 .bytes = 292,
                                 .family = Family::affine,
                                 .code_bits = 8,
                                 .zero = 128,
                                 .encoding = Encoding::f32};

  static RJ_FN constexpr auto scale(int /*span*/) { return dword_at(0); }
  static RJ_FN constexpr auto code(int j) { return SignedByte{4 + j}; }
  static constexpr int sum_span = 16;
  static RJ_FN constexpr auto level_sum(int i) { return word_at(260 + 2 * i); }
};

}  // namespace rudajit::formats
