// What the lanes of a warp work out together. Every lane takes part.
#pragma once

#include "cuda/ptx.cuh"

namespace rudajit::cuda {

inline constexpr u32 all_lanes = 0xffffffffU;

/// Any value as the 32-bit pieces that shuffles and flags carry.
template <class T>
struct Pieces {
  static constexpr int count = divide_up<int>(sizeof(T), 4);
  u32 piece[count] = {};

  Pieces() = default;
  RJ_FN explicit Pieces(const T& value) { memcpy(piece, &value, sizeof value); }

  [[nodiscard]] RJ_FN T value() const {
    T value;
    memcpy(&value, piece, sizeof value);
    return value;
  }
};

template <class T>
RJ_FN T from_lane(const T& value, int lane) {
  Pieces<T> pieces(value);
  RJ_UNROLL
  for (u32& piece : pieces.piece) piece = __shfl_sync(all_lanes, piece, lane);
  return pieces.value();
}

/// The first lanes get their own.
template <class T>
RJ_FN T from_below(const T& value, int distance) {
  Pieces<T> pieces(value);
  RJ_UNROLL
  for (u32& piece : pieces.piece) piece = __shfl_up_sync(all_lanes, piece, distance);
  return pieces.value();
}

struct Add {
  template <class T>
  RJ_FN T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

/// The sum of each `Lanes` neighbouring lanes' numbers, in all of them. `combine` is commutative.
template <int Lanes = warp_size, class T, class Combine = Add>
RJ_FN T across_lanes(T value, const Combine& combine = {}) {
  RJ_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

/// The sum of this lane's value and those of the `reach` lanes before it.
template <int Lanes = warp_size, class T, class Combine = Add>
RJ_FN T warp_scan(T value, int reach, const Combine& combine = {}) {
  RJ_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) {
    const T earlier = from_below(value, distance);
    if (reach >= distance) value = combine(earlier, value);
  }
  return value;
}

}  // namespace rudajit::cuda
