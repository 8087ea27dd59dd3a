// The header of k_header.hpp, 256 fifth bits, then the low four bits.
#pragma once

#include "common/k_header.hpp"
#include "common/layout.hpp"

namespace rudajit::formats {

struct q5_k : KHeader {
  static constexpr Layout layout{.gguf_id = 13,
                                 .values = 256,
                                 .bytes = 176,
                                 .family = Family::affine,
                                 .code_bits = 5,
                                 .minimum_sign = -1,
                                 .group = 32,
                                 .subscale_bits = 6,
                                 .subminimum_bits = 6};

  static RJ_FN constexpr auto code(int j) { return join(striped_at<4, 32>(48, j), striped_at<1, 32>(16, j)); }
};

}  // namespace rudajit::formats
