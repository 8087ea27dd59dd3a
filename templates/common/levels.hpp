// The levels that several formats share. They are bytes of a word, so a run-time code needs no table in memory.
#pragma once

#include "common/base.hpp"

namespace rudajit::formats {

RJ_FN constexpr int signed_byte_of(u64 word, int index) { return static_cast<i8>(word >> 8 * index); }

/// -1, 0 or 1, moved up by an eighth, or down when flipped; in eighths.
struct Iq1Levels {
  static RJ_FN constexpr int level(int code) { return 8 * (lesser(code % 4, 2) - 1) + (code < 4 ? 1 : -1); }
};

/// 8, 25 or 43, negated when flipped.
struct Iq2Levels {
  static RJ_FN constexpr int level(int code) { return (code < 4 ? 1 : -1) * signed_byte_of(0x2b2b1908, code % 4); }
};

/// -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113.
struct Iq4Levels {
  static RJ_FN constexpr int level(int code) {
    return signed_byte_of(code < 8 ? 0xf6eaddcfbfad9881 : 0x7159453526190d01, code % 8);
  }
};

/// Twice E2M1: 0, 1, 2, 3, 4, 6, 8, 12, and their negatives.
struct Fp4Levels {
  static RJ_FN constexpr int level(int code) {
    return (code < 8 ? 1 : -1) * signed_byte_of(0x0c08060403020100, code % 8);
  }
};

}  // namespace rudajit::formats
