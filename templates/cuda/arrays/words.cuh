// Memory in the widest words that a thread moves.
#pragma once

#include "common/choose.hpp"
#include "cuda/ptx.cuh"
#include "cuda/words.hpp"

namespace rudajit::cuda {

inline constexpr int word_bytes = 16;

/// What moves that many bytes in one access.
template <int Bytes>
using Unit = Choose<Bytes == 1, u8, Choose<Bytes == 2, u16, Words<greater(1, Bytes / 4)>>>;

RJ_FN int misalignment(const void* pointer) { return static_cast<int>(reinterpret_cast<u64>(pointer) % word_bytes); }

/// The block starts to copy the aligned words that cover `bytes`, but nothing outside `low` to `high`.
template <int Threads>
RJ_FN void stage_words(u8* to, const u8* from, int bytes, const u8* low, const u8* high) {
  const int begin = static_cast<int>(greater<i64>(0, lesser<i64>(low - from, bytes)));
  const int end = static_cast<int>(greater<i64>(0, lesser<i64>(high - from, bytes + word_bytes)));
  RJ_LOOP
  for (int at = static_cast<int>(threadIdx.x) * word_bytes; at < bytes; at += Threads * word_bytes) {
    if (at >= begin && at + word_bytes <= end) {
      ptx::copy_async(to + at, from + at);
    } else {
      RJ_LOOP
      for (int i = greater(at, begin); i < lesser(at + word_bytes, end); ++i) to[i] = from[i];
    }
  }
}

/// Some elements that move as one word.
template <class Element, int Count>
struct Packet {
  using Raw = Unit<Count * sizeof(Element)>;
  Element element[Count];

  static RJ_FN Packet of(const Raw& raw) { return bits_as<Packet>(raw); }
  [[nodiscard]] RJ_FN Raw raw() const { return bits_as<Raw>(*this); }
};

}  // namespace rudajit::cuda
