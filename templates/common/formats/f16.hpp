// IEEE half precision.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct f16 {
  static constexpr Layout layout{.gguf_id = 1, .values = 1, .bytes = 2, .family = Family::floats, .code_bits = 16};

  static RJ_FN constexpr auto code(int /*j*/) { return word_at(0); }
};

}  // namespace rudajit::formats
