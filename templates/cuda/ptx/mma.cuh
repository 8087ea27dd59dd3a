// A warp's tensor-core instructions (sm_80 on). Below, g is lane / 4 and t is lane % 4.
#pragma once

#include "common/numbers.hpp"
#include "cuda/ptx/memory.cuh"

namespace rudajit::ptx {

/// sums (16 x 8) += a (16 x 16) by b (16 x 8). The lane holds:
///   a     pairs at (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8)
///   b     pairs at (2t, g) and (2t + 8, g)
///   sums  (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
template <class Half>
RJ_FN void mma(float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
#define RJ_MMA(TYPE)                                                         \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (same_type<Half, types::float16>) {
    RJ_MMA("f16");
  } else {
    RJ_MMA("bf16");
  }
#undef RJ_MMA
}

/// sums (16 x 8) += a (16 x 8) by b (8 x 8), rounded towards zero. The operands are floats, of which only the
/// tf32_bits count. The lane holds the sums as above, and:
///   a     (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)
///   b     (t, g) and (t + 4, g)
RJ_FN void mma_tf32(float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// Lane 8i + r names 16 bytes of shared memory as row r of matrix i. Word i of the result is word t of its row g.
RJ_FN cuda::Words<4> load_matrices(const void* row) {
  cuda::Words<4> to;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to.word[0]), "=r"(to.word[1]), "=r"(to.word[2]), "=r"(to.word[3])
               : "r"(shared_address(row))
               : "memory");
  return to;
}

/// The same, with each matrix transposed.
RJ_FN cuda::Words<4> load_matrices_transposed(const void* row) {
  cuda::Words<4> to;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to.word[0]), "=r"(to.word[1]), "=r"(to.word[2]), "=r"(to.word[3])
               : "r"(shared_address(row))
               : "memory");
  return to;
}

/// Transposes an 8 x 8 matrix of 16-bit values, of which the lane holds word t of row g.
RJ_FN u32 transpose_matrix(u32 pair) {
  u32 result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(pair));
  return result;
}

}  // namespace rudajit::ptx
