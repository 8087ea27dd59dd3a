// Where a field lies in a file's block. A format gives locations, not values, so that only read() knows the byte
// order, and one description serves for reading and for writing back. read() takes a pointer to the block, or
// anything else whose [] gives a byte, such as one byte of many blocks in the lanes of a vector.
#pragma once

#include "common/base.hpp"

namespace rudajit {

enum class Order : int { file, little };

template <int Bytes, Order In = Order::file>
struct Integer {
  int offset;
  static constexpr int width = 8 * Bytes;

  template <bool BigEndian, class Source>
  [[nodiscard]] RJ_FN auto read(Source block) const {
    decltype(block[0] | 0U) value{};
    RJ_UNROLL
    for (int i = 0; i < Bytes; ++i) {
      value |= (block[offset + i] | 0U) << 8 * (BigEndian && In == Order::file ? Bytes - 1 - i : i);
    }
    return value;
  }
};

template <int Width, class Whole>
struct Slice {
  Whole whole;
  int shift;
  static constexpr int width = Width;

  template <bool BigEndian, class Source>
  [[nodiscard]] RJ_FN auto read(Source block) const {
    return (whole.template read<BigEndian>(block) >> shift) & ((1U << Width) - 1);
  }
};

template <class Low, class High>
struct Joined {
  Low low;
  High high;
  static constexpr int width = Low::width + High::width;

  template <bool BigEndian, class Source>
  [[nodiscard]] RJ_FN auto read(Source block) const {
    return low.template read<BigEndian>(block) | high.template read<BigEndian>(block) << Low::width;
  }
};

/// A two's complement byte, read as its value plus 128.
struct SignedByte {
  int offset;
  static constexpr int width = 8;

  template <bool BigEndian, class Source>
  [[nodiscard]] RJ_FN auto read(Source block) const {
    return block[offset] ^ 0x80U;
  }
};

/// Seven stored bits, and an eighth that makes their parity even.
template <class Seven>
struct WithParity {
  Seven seven;
  static constexpr int width = 8;

  template <bool BigEndian, class Source>
  [[nodiscard]] RJ_FN auto read(Source block) const {
    const auto bits = seven.template read<BigEndian>(block);
    return bits | ((0x6996U >> ((bits ^ (bits >> 4)) & 15)) & 1) << 7;
  }
};

RJ_FN constexpr u32 power_of_three(int exponent) { return (0x511b090301ULL >> 8 * exponent) & 255; }

/// One of the five leading base-3 digits of byte / 256, the most significant first.
struct Trit {
  int offset;
  int digit;
  static constexpr int width = 2;

  template <bool BigEndian, class Source>
  [[nodiscard]] RJ_FN auto read(Source block) const {
    return ((block[offset] * power_of_three(digit)) & 255) * 3 >> 8;
  }
};

RJ_FN constexpr Integer<1> byte_at(int offset) { return {offset}; }
RJ_FN constexpr Integer<2> word_at(int offset) { return {offset}; }
RJ_FN constexpr Integer<4> dword_at(int offset) { return {offset}; }

template <int Width, class Whole>
RJ_FN constexpr Slice<Width, Whole> bits(Whole whole, int shift) {
  return {whole, shift};
}

/// Field `index` of an array of Width-bit fields that starts at `offset` and fills each byte from its low bits.
template <int Width>
RJ_FN constexpr auto packed_at(int offset, int index) {
  return bits<Width>(byte_at(offset + index / (8 / Width)), index % (8 / Width) * Width);
}

/// Field `index` of an array laid out in runs of Run bytes: the low Width bits of a run's bytes come first, then
/// their next Width bits, and so on.
template <int Width, int Run>
RJ_FN constexpr auto striped_at(int offset, int index) {
  constexpr int per_run = Run * 8 / Width;
  return bits<Width>(byte_at(offset + index / per_run * Run + index % Run), index % per_run / Run * Width);
}

template <class Seven>
RJ_FN constexpr WithParity<Seven> with_parity(Seven seven) {
  return {seven};
}

template <class Low, class High>
RJ_FN constexpr Joined<Low, High> join(Low low, High high) {
  return {low, high};
}

}  // namespace rudajit
