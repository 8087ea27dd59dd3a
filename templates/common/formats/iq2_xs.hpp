// A scale, 32 words of an entry and seven signs, then 16 subscales.
#pragma once

#include "common/codebooks/iq2_xs.hpp"
#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct iq2_xs : Iq2Levels {
  static constexpr Layout layout{.gguf_id = 17,
                                 .values = 256,
                                 .bytes = 74,
                                 .family = Family::grid,
                                 .code_bits = 3,
                                 .entry_bits = 9,
                                 .entry_values = 8,
                                 .unit = 0.125F,
                                 .group = 16,
                                 .subscale_bits = 4,
                                 .subscale_step = 2,
                                 .subscale_base = 1};

  static RJ_FN constexpr const u32* codebook() { return codebooks::iq2_xs; }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto entry(int i) { return bits<9>(word_at(2 + 2 * i), 0); }
  static RJ_FN constexpr auto flips(int i) { return with_parity(bits<7>(word_at(2 + 2 * i), 9)); }
  static RJ_FN constexpr auto subscale(int g) { return packed_at<4>(66, g); }
};

}  // namespace rudajit::formats
