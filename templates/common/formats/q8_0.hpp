// A scale, then 32 signed bytes.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct q8_0 {
  static constexpr Layout layout{
      .gguf_id = 8, .values = 32, .bytes = 34, .family = Family::affine, .code_bits = 8, .zero = 128};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto code(int j) { return SignedByte{2 + j}; }
};

}  // namespace rudajit::formats
