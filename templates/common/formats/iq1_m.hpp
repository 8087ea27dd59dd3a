// The low bytes of 32 entries, a nibble each of high bits and a flip, then four words, little-endian in every
// file, of four subscales and a quarter of the scale.
#pragma once

#include "common/codebooks/iq1.hpp"
#include "common/layout.hpp"
#include "common/levels.hpp"

namespace rudajit::formats {

struct iq1_m : Iq1Levels {
  static constexpr Layout layout{.gguf_id = 29,
                                 .values = 256,
                                 .bytes = 56,
                                 .family = Family::grid,
                                 .code_bits = 3,
                                 .entry_bits = 11,
                                 .entry_values = 8,
                                 .flip_span = 8,
                                 .unit = 0.125F,
                                 .group = 16,
                                 .subscale_bits = 3,
                                 .subscale_step = 2,
                                 .subscale_base = 1};

  static RJ_FN constexpr const u32* codebook() { return codebooks::iq1; }
  static RJ_FN constexpr auto entry(int i) { return join(byte_at(i), bits<3>(packed_at<4>(32, i), 0)); }
  static RJ_FN constexpr auto flips(int i) { return bits<1>(packed_at<4>(32, i), 3); }
  static RJ_FN constexpr auto subscale(int g) { return bits<3>(Integer<2, Order::little>{48 + g / 4 * 2}, g % 4 * 3); }
  static RJ_FN constexpr auto quarter(int i) { return bits<4>(byte_at(49 + 2 * i), 4); }
  static RJ_FN constexpr auto scale(int /*span*/) {
    return join(join(quarter(0), quarter(1)), join(quarter(2), quarter(3)));
  }
};

}  // namespace rudajit::formats
