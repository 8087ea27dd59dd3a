// The header of k_header.hpp, then 256 four-bit codes.
#pragma once

#include "common/k_header.hpp"
#include "common/layout.hpp"

namespace rudajit::formats {

struct q4_k : KHeader {
  static constexpr Layout layout{.gguf_id = 12,
                                 .values = 256,
                                 .bytes = 144,
                                 .family = Family::affine,
                                 .code_bits = 4,
                                 .minimum_sign = -1,
                                 .group = 32,
                                 .subscale_bits = 6,
                                 .subminimum_bits = 6};

  static RJ_FN constexpr auto code(int j) { return striped_at<4, 32>(16, j); }
};

}  // namespace rudajit::formats
