// A scale, then per 32 values four words: two of entries, and two of four sign fields and a subscale.
#pragma once

#include "common/codebooks/iq2_xxs.hpp"
#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct iq2_xxs : Iq2Levels {
  static constexpr Layout layout{.gguf_id = 16,
                                 .values = 256,
                                 .bytes = 66,
                                 .family = Family::grid,
                                 .code_bits = 3,
                                 .entry_bits = 8,
                                 .entry_values = 8,
                                 .unit = 0.125F,
                                 .group = 32,
                                 .subscale_bits = 4,
                                 .subscale_step = 2,
                                 .subscale_base = 1};

  static RJ_FN constexpr const u32* codebook() { return codebooks::iq2_xxs; }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto entry(int i) { return bits<8>(word_at(2 + i / 4 * 8 + i % 4 / 2 * 2), i % 2 * 8); }
  static RJ_FN constexpr auto flags(int g) { return join(word_at(6 + 8 * g), word_at(8 + 8 * g)); }
  static RJ_FN constexpr auto flips(int i) { return with_parity(bits<7>(flags(i / 4), i % 4 * 7)); }
  static RJ_FN constexpr auto subscale(int g) { return bits<4>(flags(g), 28); }
};

}  // namespace rudajit::formats
