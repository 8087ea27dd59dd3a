// For users' kernels: work that the 32 lanes of a warp do together. Every lane must take part.
#pragma once

#include "cuda/ptx.cuh"

namespace rudajit {

RJ_FN int lane_index() {
  return static_cast<int>((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32);
}

/// Every lane gets the result. `combine` is associative and commutative.
template <class T, class Combine>
RJ_FN T warp_reduce(T value, const Combine& combine) {
  RJ_UNROLL
  for (int distance = 16; distance > 0; distance /= 2) value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

template <class T>
RJ_FN T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

template <class T>
RJ_FN T warp_min(T value) {
  return warp_reduce(value, [](T a, T b) { return lesser(a, b); });
}

template <class T>
RJ_FN T warp_max(T value) {
  return warp_reduce(value, [](T a, T b) { return greater(a, b); });
}

/// The sum over this lane and those before it.
template <class T>
RJ_FN T warp_prefix_sum(T value) {
  RJ_UNROLL
  for (int distance = 1; distance < 32; distance *= 2) {
    const T before = __shfl_up_sync(~0U, value, distance);
    if (lane_index() >= distance) value += before;
  }
  return value;
}

}  // namespace rudajit
