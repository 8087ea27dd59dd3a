// Twins of cuda/ptx/pipeline.cuh.
#pragma once

#include "sim/ptx/memory.hpp"

#if RJ_SM < 80
#include "cuda/ptx/pipeline_sm75.cuh"
#else

namespace rudajit::ptx {

RJ_FN void barrier_init(u64* barrier, int arrivals) {
  sim::rj_sim_mbarrier_init(barrier, arrivals);
  sim::rj_sim_proxy_fence();
}

RJ_FN void barrier_arrive(u64* barrier) { sim::rj_sim_mbarrier_arrive(barrier); }
RJ_FN void barrier_wait(u64* barrier, int parity) { sim::rj_sim_mbarrier_wait(barrier, parity); }
RJ_FN void copy_async(void* to, const void* from) { sim::rj_sim_copy_async(to, from); }
RJ_FN void barrier_arrive_after_copies(u64* barrier) { sim::rj_sim_arrive_after_copies(barrier); }
RJ_FN void copy_commit() { sim::rj_sim_copy_commit(); }

template <int Running>
RJ_FN void copy_wait() {
  sim::rj_sim_copy_wait(Running);
}

#if RJ_SM >= 90
RJ_FN void copy_bulk(void* to, const void* from, int bytes, u64* barrier) {
  sim::rj_sim_copy_bulk(to, from, bytes, barrier);
}
#endif

}  // namespace rudajit::ptx

#endif
