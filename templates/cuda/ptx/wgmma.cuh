// A warpgroup's tensor-core instructions (sm_90a alone). All 128 threads call each.
#pragma once

#include "common/numbers.hpp"
#include "cuda/ptx/memory.cuh"

#if RJ_SM == 90 && RJ_SM_SPECIFIC

namespace rudajit::ptx {

/// Comes between a write to shared memory, by a store or by copy_async, and a wgmma that reads it.
RJ_FN void proxy_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Comes between any write of a register and a wgmma that uses it.
RJ_FN void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
RJ_FN void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Returns once at most the latest `Running` committed groups are unfinished.
template <int Running>
RJ_FN void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Running) : "memory");
}

/// Keeps the compiler from moving a use of the sums across a fence or a wait.
template <int Count>
RJ_FN void pin(float (&sums)[Count]) {
  RJ_UNROLL
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

/// Hands registers over between warpgroups.
template <int Registers>
RJ_FN void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
RJ_FN void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

#define RJ_NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define RJ_NAMES_16 RJ_NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define RJ_NAMES_32 RJ_NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define RJ_NAMES_64                                                                                             \
  RJ_NAMES_32                                                                                                   \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
  "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define RJ_NAMES_128                                                                                             \
  RJ_NAMES_64                                                                                                    \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, "  \
  "%85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, "    \
  "%105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, " \
  "%123, %124, %125, %126, %127"
#define RJ_SUMS_4(I) "+f"(sums[I]), "+f"(sums[(I) + 1]), "+f"(sums[(I) + 2]), "+f"(sums[(I) + 3])
#define RJ_SUMS_8(I) RJ_SUMS_4(I), RJ_SUMS_4((I) + 4)
#define RJ_SUMS_16(I) RJ_SUMS_8(I), RJ_SUMS_8((I) + 8)
#define RJ_SUMS_32(I) RJ_SUMS_16(I), RJ_SUMS_16((I) + 16)
#define RJ_SUMS_64(I) RJ_SUMS_32(I), RJ_SUMS_32((I) + 32)
#define RJ_SUMS_128(I) RJ_SUMS_64(I), RJ_SUMS_64((I) + 64)
#define RJ_WGMMA_OF(TYPE, COLUMNS, COUNT, INPUTS)                                                                    \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #COLUMNS "k16.f32." TYPE "." TYPE " {" RJ_NAMES_##COUNT           \
               "}, " INPUTS ";"                                                                                      \
               : RJ_SUMS_##COUNT(0)                                                                                  \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "n"(Adds ? 1 : 0), "n"(ByRows ? 1 : 0) \
               : "memory")
#define RJ_WGMMA(COLUMNS, COUNT, INPUTS)                                                                         \
  if constexpr (Count == (COUNT) && same_type<Half, types::float16>) RJ_WGMMA_OF("f16", COLUMNS, COUNT, INPUTS); \
  if constexpr (Count == (COUNT) && same_type<Half, types::bfloat16>) RJ_WGMMA_OF("bf16", COLUMNS, COUNT, INPUTS);

/// Starts sums (64 x 2 Count) += a (64 x 16) by b. Each warp holds 16 rows of `a` and `sums` as mma() does, with four
/// sums per 8 columns. `b` is in shared memory, a column per 128 bytes, with its 16-byte chunk c stored at
/// c ^ (column % 8), from a multiple of 1,024; `offset` counts bytes from there to the first chunk, unswizzled.
/// With ByRows, it has 64 columns, and a row per 128 bytes, swizzled likewise. Without Adds, the old sums are dropped.
template <class Half, bool ByRows = false, bool Adds = true, int Count>
RJ_FN void wgmma(float (&sums)[Count], const u32 (&a)[4], const u8* b, int offset) {
  static_assert(Count == 8 || Count == 16 || Count == 32 || Count == 64 || Count == 128);
  static_assert(!ByRows || Count == 32);
  constexpr u64 swizzle_128 = u64{1} << 62;
  constexpr u64 eight_lines_apart = u64{1024 / 16} << 32;
  const u64 descriptor = swizzle_128 | eight_lines_apart | ((shared_address(b) & 0x3ffffU) / 16 + offset / 16);
  RJ_WGMMA(16, 8, "{%8, %9, %10, %11}, %12, %13, 1, 1, %14")
  RJ_WGMMA(32, 16, "{%16, %17, %18, %19}, %20, %21, 1, 1, %22")
  RJ_WGMMA(64, 32, "{%32, %33, %34, %35}, %36, %37, 1, 1, %38")
  RJ_WGMMA(128, 64, "{%64, %65, %66, %67}, %68, %69, 1, 1, %70")
  RJ_WGMMA(256, 128, "{%128, %129, %130, %131}, %132, %133, 1, 1, %134")
}

}  // namespace rudajit::ptx

#endif
