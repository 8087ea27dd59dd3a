// A scale, then 32 four-bit codes.
#pragma once

#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct iq4_nl : Iq4Levels {
  static constexpr Layout layout{.gguf_id = 20, .values = 32, .bytes = 18, .family = Family::table, .code_bits = 4};

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto code(int j) { return striped_at<4, 16>(2, j); }
};

}  // namespace rudajit::formats
