// A power-of-two scale, then 32 E2M1 codes.
#pragma once

#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct mxfp4 : Fp4Levels {
  static constexpr Layout layout{.gguf_id = 39,
                                 .values = 32,
                                 .bytes = 17,
                                 .family = Family::table,
                                 .code_bits = 4,
                                 .encoding = Encoding::half_e8m0};

  static RJ_FN constexpr auto scale(int /*span*/) { return byte_at(0); }
  static RJ_FN constexpr auto code(int j) { return striped_at<4, 16>(1, j); }
};

}  // namespace rudajit::formats
