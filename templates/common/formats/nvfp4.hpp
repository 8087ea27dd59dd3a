// Four E4M3 scales, then 64 E2M1 codes.
#pragma once

#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct nvfp4 : Fp4Levels {
  static constexpr Layout layout{.gguf_id = 40,
                                 .values = 64,
                                 .bytes = 36,
                                 .family = Family::table,
                                 .code_bits = 4,
                                 .encoding = Encoding::half_e4m3,
                                 .scale_span = 16};

  static RJ_FN constexpr auto scale(int i) { return byte_at(i); }
  static RJ_FN constexpr auto code(int j) { return striped_at<4, 8>(4, j); }
};

}  // namespace rudajit::formats
