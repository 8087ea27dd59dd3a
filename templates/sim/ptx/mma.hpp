// Twins of cuda/ptx/mma.cuh.
#pragma once

#include "common/numbers.hpp"
#include "sim/ptx/memory.hpp"

namespace rudajit::ptx {

RJ_FN void mma_of(Element type, float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  const sim::Floats result = sim::rj_sim_mma(type, sim::Words{a[0], a[1], a[2], a[3]}, sim::Words{b0, b1},
                                             sim::Floats{sums[0], sums[1], sums[2], sums[3]});
  sums[0] = result[0];
  sums[1] = result[1];
  sums[2] = result[2];
  sums[3] = result[3];
}

template <class Half>
RJ_FN void mma(float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  static_assert(RJ_SM >= 80 && sizeof(typename Half::Storage) == 2, "needs sm_80, and f16 or bf16 operands");
  mma_of(Half::element, sums, a, b0, b1);
}

RJ_FN void mma_tf32(float* sums, const u32 (&a)[4], u32 b0, u32 b1) { mma_of(Element::float32, sums, a, b0, b1); }

RJ_FN cuda::Words<4> load_matrices(const void* row) { return bits_as<cuda::Words<4>>(sim::rj_sim_load_matrices(row)); }

RJ_FN cuda::Words<4> load_matrices_transposed(const void* row) {
  return bits_as<cuda::Words<4>>(sim::rj_sim_transpose_matrices(sim::rj_sim_load_matrices(row)));
}

RJ_FN u32 transpose_matrix(u32 pair) { return sim::rj_sim_transpose_matrices(sim::Words{pair})[0]; }

}  // namespace rudajit::ptx
