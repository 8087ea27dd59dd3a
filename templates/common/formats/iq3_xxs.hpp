// A scale, 64 entries, then per 32 values four sign fields and a subscale, little-endian in every file.
#pragma once

#include "common/codebooks/iq3_xxs.hpp"
#include "common/layout.hpp"

namespace rudajit::formats {

struct iq3_xxs {
  static constexpr Layout layout{.gguf_id = 18,
                                 .values = 256,
                                 .bytes = 98,
                                 .family = Family::grid,
                                 .code_bits = 4,
                                 .entry_bits = 8,
                                 .entry_values = 4,
                                 .unit = 0.25F,
                                 .group = 32,
                                 .subscale_bits = 4,
                                 .subscale_step = 2,
                                 .subscale_base = 1};

  static RJ_FN constexpr const u16* codebook() { return codebooks::iq3_xxs; }
  static RJ_FN constexpr int level(int code) { return (code < 8 ? 1 : -1) * (code % 8 == 7 ? 62 : code % 8 * 8 + 4); }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto entry(int i) { return byte_at(2 + i); }
  static RJ_FN constexpr auto flags(int g) { return Integer<4, Order::little>{66 + 4 * g}; }
  static RJ_FN constexpr auto flips(int i) { return with_parity(bits<7>(flags(i / 4), i % 4 * 7)); }
  static RJ_FN constexpr auto subscale(int g) { return bits<4>(flags(g), 28); }
};

}  // namespace rudajit::formats
