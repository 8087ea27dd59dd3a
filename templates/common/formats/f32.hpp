// IEEE single precision.
#pragma once

#include "common/layout.hpp"

namespace rudajit::formats {

struct f32 {
  static constexpr Layout layout{
      .gguf_id = 0, .values = 1, .bytes = 4, .family = Family::floats, .code_bits = 32, .encoding = Encoding::f32};

  static RJ_FN constexpr auto code(int /*j*/) { return dword_at(0); }
};

}  // namespace rudajit::formats
