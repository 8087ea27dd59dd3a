// Twins of cuda/ptx/wgmma.cuh.
#pragma once

#include "common/numbers.hpp"
#include "sim/ptx/memory.hpp"

#if RJ_SM == 90 && RJ_SM_SPECIFIC

namespace rudajit::ptx {

RJ_FN void proxy_fence() { sim::rj_sim_proxy_fence(); }
RJ_FN void wgmma_fence() { sim::rj_sim_wgmma_fence(); }
RJ_FN void wgmma_commit() { sim::rj_sim_wgmma_commit(); }

template <int Running>
RJ_FN void wgmma_wait() {
  sim::rj_sim_wgmma_wait(Running);
}

/// The simulator holds the sums' address, so the compiler moves no use of them across a call to it.
template <int Count>
RJ_FN void pin(float (& /*sums*/)[Count]) {}

template <int Registers>
RJ_FN void shrink_registers() {
  sim::rj_sim_set_registers(Registers, false);
}

template <int Registers>
RJ_FN void grow_registers() {
  sim::rj_sim_set_registers(Registers, true);
}

template <class Half, bool ByRows = false, bool Adds = true, int Count>
RJ_FN void wgmma(float (&sums)[Count], const u32 (&a)[4], const u8* b, int offset) {
  static_assert(Count == 8 || Count == 16 || Count == 32 || Count == 64 || Count == 128);
  static_assert(!ByRows || Count == 32);
  sim::rj_sim_wgmma(Half::element, 2 * Count, sums, sim::Words{a[0], a[1], a[2], a[3]}, b + offset, ByRows, Adds);
}

}  // namespace rudajit::ptx

#endif
