// The upper half of an f32.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct bf16 {
  static constexpr Layout layout{
      .gguf_id = 30, .values = 1, .bytes = 2, .family = Family::floats, .code_bits = 16, .encoding = Encoding::bf16};

  static RJ_FN constexpr auto code(int /*j*/) { return word_at(0); }
};

}  // namespace rudajit::formats
