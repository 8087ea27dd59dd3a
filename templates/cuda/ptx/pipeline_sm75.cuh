// pipeline.cuh for sm_75, which has none of those instructions. A copy lands at once, and a barrier is a count of all
// arrivals and a phase's length. This is plain CUDA C++, so it is its own twin in the simulator.
#pragma once

#include "cuda/words.hpp"

namespace rudajit::ptx {

RJ_FN void barrier_init(u64* barrier, int arrivals) { *barrier = static_cast<u64>(arrivals) << 32; }

RJ_FN void barrier_arrive(u64* barrier) {
  __threadfence_block();
  atomicAdd(reinterpret_cast<u32*>(barrier), 1U);
}

RJ_FN void barrier_wait(u64* barrier, int parity) {
  const volatile u32* state = reinterpret_cast<u32*>(barrier);
  while (state[0] / state[1] % 2 == parity) __nanosleep(20);
  __threadfence_block();
}

RJ_FN void copy_async(void* to, const void* from) {
  *static_cast<cuda::Words<4>*>(to) = *static_cast<const cuda::Words<4>*>(from);
}

RJ_FN void copy_commit() {}

template <int Running>
RJ_FN void copy_wait() {}

RJ_FN void barrier_arrive_after_copies(u64* barrier) { barrier_arrive(barrier); }

}  // namespace rudajit::ptx
