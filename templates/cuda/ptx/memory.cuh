// Shared memory, and hints for the caches.
#pragma once

#include "cuda/words.hpp"

namespace rudajit::ptx {

RJ_FN u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

/// The block's dynamic shared memory, aligned to 1,024 bytes. All lanes of a warp call it: the shuffle hides where the
/// address comes from, or else the compiler reads it from a slow special register in every round of a loop.
RJ_FN u8* shared_memory() {
  extern __shared__ __align__(1024) u8 dynamic_shared[];
  return static_cast<u8*>(__cvta_shared_to_generic(__shfl_sync(0xffffffffU, shared_address(dynamic_shared), 0)));
}

/// Starts to bring a range of one buffer into L2. All lanes of a warp call it with the same range, whose start and
/// size are multiples of 16.
RJ_FN void prefetch_range(const u8* from, int bytes, int lane) {
#if RJ_SM >= 90
  if (lane == 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#else
  for (int offset = 64 * lane; offset < bytes; offset += 64 * cuda::warp_size) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(from + offset));
  }
#endif
}

}  // namespace rudajit::ptx
