// Barriers in shared memory, and the asynchronous copies that complete on them.
#pragma once

#include "cuda/ptx/memory.cuh"

#if RJ_SM < 80
#include "cuda/ptx/pipeline_sm75.cuh"
#else

namespace rudajit::ptx {

/// A phase ends at the last of `arrivals` arrivals. A sync_block() must come between this and any use.
RJ_FN void barrier_init(u64* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
#if RJ_SM >= 90
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");  // the copy engine signals it too
#endif
}

RJ_FN void barrier_arrive(u64* barrier) {
  asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(barrier))
               : "memory");
}

/// Returns once the running phase's parity is not `parity`. The first phase has parity 0.
RJ_FN void barrier_wait(u64* barrier, int parity) {
#if RJ_SM >= 90
#define RJ_BARRIER_TEST "try_wait"
#else
#define RJ_BARRIER_TEST "test_wait"
#endif
  asm volatile("{ .reg .pred done; again: mbarrier." RJ_BARRIER_TEST
               ".parity.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(shared_address(barrier)),
               "r"(parity)
               : "memory");
#undef RJ_BARRIER_TEST
}

/// Starts to copy 16 aligned bytes from global to shared memory.
RJ_FN void copy_async(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

RJ_FN void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Returns once at most this thread's latest `Running` committed groups of copy_async have not landed.
template <int Running>
RJ_FN void copy_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Running) : "memory");
}

/// One of the barrier's arrivals, made when all of this thread's copy_async so far have landed.
RJ_FN void barrier_arrive_after_copies(u64* barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier)) : "memory");
}

#if RJ_SM >= 90
/// Arrives at the barrier, whose phase then also waits for this copy from global to shared memory. Addresses and
/// size are multiples of 16.
RJ_FN void copy_bulk(void* to, const void* from, int bytes, u64* barrier) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(barrier))
      : "memory");
}
#endif

}  // namespace rudajit::ptx

#endif
