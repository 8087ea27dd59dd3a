// Shared memory, and hints for the caches.
#pragma once

#include "cuda/words.hpp"

namespace rudajit::ptx {

/// The block's dynamic shared memory, aligned to 1,024 bytes.
RJ_FN u8* shared_memory() {
  extern __shared__ __align__(1024) u8 dynamic_shared[];
  return dynamic_shared;
}

RJ_FN u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

/// Reads global memory that no running launch writes, and keeps it out of L1. T is Words<1, 2 or 4>.
template <class T>
RJ_FN T load_once(const T* from) {
  T to;
  if constexpr (sizeof(T) == 16) {
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to.word[0]), "=r"(to.word[1]), "=r"(to.word[2]), "=r"(to.word[3])
                 : "l"(from));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("ld.global.nc.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
                 : "=r"(to.word[0]), "=r"(to.word[1])
                 : "l"(from));
  } else {
    asm volatile("ld.global.nc.L1::no_allocate.u32 %0, [%1];" : "=r"(to.word[0]) : "l"(from));
  }
  return to;
}

/// The same for 1 or 2 bytes, zero-extended by the load itself.
template <int Bytes>
RJ_FN u32 load_once_narrow(const u8* from) {
  u32 to;
  if constexpr (Bytes == 2) {
    asm volatile("ld.global.nc.L1::no_allocate.u16 %0, [%1];" : "=r"(to) : "l"(from));
  } else {
    asm volatile("ld.global.nc.L1::no_allocate.u8 %0, [%1];" : "=r"(to) : "l"(from));
  }
  return to;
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
