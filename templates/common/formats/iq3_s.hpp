// A scale, the low bytes of 64 entries, their ninth bits, 256 signs, then 8 subscales.
#pragma once

#include "common/codebooks/iq3_s.hpp"
#include "common/layout.hpp"

namespace rudajit::formats {

struct iq3_s {
  static constexpr Layout layout{.gguf_id = 21,
                                 .values = 256,
                                 .bytes = 110,
                                 .family = Family::grid,
                                 .code_bits = 4,
                                 .entry_bits = 9,
                                 .entry_values = 4,
                                 .group = 32,
                                 .subscale_bits = 4,
                                 .subscale_step = 2,
                                 .subscale_base = 1};

  static RJ_FN constexpr const u16* codebook() { return codebooks::iq3_s; }
  static RJ_FN constexpr int level(int code) { return (code < 8 ? 1 : -1) * (code % 8 * 2 + 1); }
  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto entry(int i) { return join(byte_at(2 + i), packed_at<1>(66, i)); }
  static RJ_FN constexpr auto flips(int i) { return byte_at(74 + i); }
  static RJ_FN constexpr auto subscale(int g) { return packed_at<4>(106, g); }
};

}  // namespace rudajit::formats
