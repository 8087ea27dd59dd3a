// For users' kernels: work that the 32 lanes of a warp do together. Every lane must take part.
#pragma once

#include "cuda/lanes.cuh"

namespace rudajit {

RJ_FN int lane_index() {
  return static_cast<int>((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32);
}

/// Every lane gets the result. `combine` is associative and commutative.
template <class T, class Combine>
RJ_FN T warp_reduce(T value, const Combine& combine) {
  return cuda::across_lanes(value, combine);
}

template <class T>
RJ_FN T warp_sum(T value) {
  return cuda::across_lanes(value);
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
  return cuda::warp_scan(value, lane_index());
}

}  // namespace rudajit
