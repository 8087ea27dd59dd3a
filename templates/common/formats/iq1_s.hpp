// A scale, the low bytes of 32 entries, then per 32 values a word of their high bits, a subscale and a flip.
#pragma once

#include "common/codebooks/iq1.hpp"
#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct iq1_s : Iq1Levels {
  static constexpr Layout layout{.gguf_id = 19,
                                 .values = 256,
                                 .bytes = 50,
                                 .family = Family::grid,
                                 .code_bits = 3,
                                 .entry_bits = 11,
                                 .entry_values = 8,
                                 .flip_span = 32,
                                 .unit = 0.125F,
                                 .group = 32,
                                 .subscale_bits = 3,
                                 .subscale_step = 2,
                                 .subscale_base = 1};

  static RJ_FN constexpr const u32* codebook() { return codebooks::iq1; }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto entry(int i) { return join(byte_at(2 + i), bits<3>(word_at(34 + i / 4 * 2), i % 4 * 3)); }
  static RJ_FN constexpr auto subscale(int g) { return bits<3>(word_at(34 + 2 * g), 12); }
  static RJ_FN constexpr auto flips(int i) { return bits<1>(word_at(34 + 2 * i), 15); }
};

}  // namespace rudajit::formats
