// From a flat index to a place in an input and in an output, dividing by multiplying.
#pragma once

#include "common/base.hpp"

namespace rudajit::arrays {

/// A tensor's axes, the bytes of an element, and two that a plan splits off.
inline constexpr int max_axes = 35;

RJ_FN u32 high_product(u32 a, u32 b) { return static_cast<u32>(static_cast<u64>(a) * b >> 32); }

RJ_FN u64 high_product(u64 a, u64 b) {
#ifdef __CUDACC_RTC__
  return __umul64hi(a, b);
#else
  return static_cast<u64>(static_cast<unsigned __int128>(a) * b >> 64);
#endif
}

/// Granlund and Montgomery's method, for dividends that leave their top bit clear.
struct Divisor {
  i64 value;
  u64 fraction;  ///< 2^64 (2^shift - value) / value, rounded down; its top half serves 32 bits
  int shift;     ///< the logarithm of the value, rounded up

  template <class Index>
  [[nodiscard]] RJ_FN Index quotient(Index dividend) const {
    const Index multiplier = static_cast<Index>(fraction >> (64 - 8 * sizeof(Index))) + 1;
    return (high_product(dividend, multiplier) + dividend) >> shift;
  }

  /// Returns the remainder, and leaves the quotient.
  template <class Index>
  RJ_FN Index divide(Index& dividend) const {
    const Index whole = quotient(dividend);
    const Index rest = dividend - whole * static_cast<Index>(value);
    dividend = whole;
    return rest;
  }
};

/// Strides count bytes. A flipped axis is one whose input stride is negated.
struct Axis {
  Divisor size;
  i64 in;
  i64 out;
};

template <class Offset = i64>
struct Offsets {
  Offset in = 0;
  Offset out = 0;

  RJ_FN void add(Offset steps, const Axis& axis) {
    in += steps * static_cast<Offset>(axis.in);
    out += steps * static_cast<Offset>(axis.out);
  }
};

/// The fastest axis comes first.
template <int Capacity = max_axes>
struct Axes {
  int rank;
  Axis axis[Capacity];

  /// Of an index into the axes from `first` on. There is at least one axis in all.
  template <class Index>
  [[nodiscard]] RJ_FN Offsets<> offsets(Index index, int first = 0) const {
    Offsets<> at;
    RJ_LOOP
    for (int i = first; i < rank - 1; ++i) at.add(axis[i].size.divide(index), axis[i]);
    at.add(index, axis[rank - 1]);
    return at;
  }
};

/// Work in pieces of one size, but for the last along the first axis.
struct Pieces {
  i64 count;
  i64 size;
  i64 last_size;
  Axes<> axes;

  template <class Index>
  [[nodiscard]] RJ_FN i64 size_of(Index piece) const {
    return axes.axis[0].size.divide(piece) + 1 == static_cast<Index>(axes.axis[0].size.value) ? last_size : size;
  }
};

}  // namespace rudajit::arrays
