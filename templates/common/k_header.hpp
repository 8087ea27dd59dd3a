// The 16 bytes that q4_k and q5_k start with: a scale, a minimum, and 8 six-bit subscales and subminima.
#pragma once

#include "common/location.hpp"

namespace rudajit::formats {

struct KHeader {
  /// Groups 0 to 3 have a byte each, whose top two bits go with a nibble further on to make groups 4 to 7.
  static RJ_FN constexpr auto six_bits(int g, int kind) {
    const int shared = 4 + 4 * kind + g % 4;
    return join(bits<4>(byte_at(g < 4 ? shared : 8 + g), g < 4 ? 0 : 4 * kind),
                bits<2>(byte_at(shared), g < 4 ? 4 : 6));
  }

  static RJ_FN constexpr auto scale(int /*span*/) { return word_at(0); }
  static RJ_FN constexpr auto minimum() { return word_at(2); }
  static RJ_FN constexpr auto subscale(int g) { return six_bits(g, 0); }
  static RJ_FN constexpr auto subminimum(int g) { return six_bits(g, 1); }
};

}  // namespace rudajit::formats
