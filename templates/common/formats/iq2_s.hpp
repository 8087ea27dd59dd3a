// A scale, the low bytes of 32 entries, 256 signs, the entries' high bits, then 16 subscales.
#pragma once

#include "common/codebooks/iq2_s.hpp"
#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct iq2_s : Iq2Levels {
  static constexpr Layout layout{.gguf_id = 22,
                                 .values = 256,
                                 .bytes = 82,
                                 .family = Family::grid,
                                 .code_bits = 3,
                                 .entry_bits = 10,
                                 .entry_values = 8,
                                 .unit = 0.125F,
                                 .group = 16,
                                 .subscale_bits = 4,
                                 .subscale_step = 2,
                                 .subscale_base = 1};

  static RJ_FN constexpr const u32* codebook() { return codebooks::iq2_s; }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto entry(int i) { return join(byte_at(2 + i), packed_at<2>(66, i)); }
  static RJ_FN constexpr auto flips(int i) { return byte_at(34 + i); }
  static RJ_FN constexpr auto subscale(int g) { return packed_at<4>(74, g); }
};

}  // namespace rudajit::formats
