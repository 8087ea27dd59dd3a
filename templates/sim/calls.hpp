// What a simulated kernel asks of the simulator. Both sides include this. Every pointer is a generic one.
#pragma once

#include "common/numbers.hpp"

namespace rudajit::sim {

/// Up to four registers, passed in one of the CPU's so that they need no memory, and so no check.
using Words = u32 __attribute__((vector_size(16)));
using Floats = float __attribute__((vector_size(16)));

enum class Special : int { thread, block_x, block_y, block_z, threads, grid_x, grid_y, grid_z, threads_y, threads_z };

/// What each kernel exports as `rj_sim_kernel`.
struct Export {
  void (*run)(const void* arguments);
  int argument_bytes;
  int max_threads;
  int blocks_per_sm;
};

extern "C" {

/// The compiler adds the uses of these two.
extern const char* rj_sim_line;
void rj_sim_access(const void* pointer, u64 bytes, int alignment, int writes, int is_volatile);

__attribute__((const)) u32 rj_sim_special(Special which);
void rj_sim_trap();
void rj_sim_yield();

/// The 32-bit form of a pointer into shared memory, and back.
__attribute__((const)) u32 rj_sim_shared_address(const void* pointer);
__attribute__((const)) void* rj_sim_shared_pointer(u32 address);
/// Checks an access that the kernel then makes atomically.
void rj_sim_atomic(void* pointer, int bytes);
void rj_sim_fence();
void rj_sim_proxy_fence();
void rj_sim_wait_for_earlier_launches();
void rj_sim_prefetch(const void* from, int bytes);

/// Returns the number of threads that voted true.
int rj_sim_barrier(bool vote);

void rj_sim_warp_sync(u32 mask);
u32 rj_sim_shuffle(u32 mask, u32 value, int source_lane);
u32 rj_sim_ballot(u32 mask, bool vote);
Words rj_sim_load_matrices(const void* row);
Words rj_sim_transpose_matrices(Words pairs);
Floats rj_sim_mma(Element type, Words a, Words b, Floats sums);

void rj_sim_mbarrier_init(void* barrier, int arrivals);
void rj_sim_mbarrier_arrive(void* barrier);
void rj_sim_mbarrier_wait(void* barrier, int parity);
void rj_sim_copy_async(void* to, const void* from);
void rj_sim_copy_commit();
void rj_sim_copy_wait(int groups_left);
void rj_sim_arrive_after_copies(void* barrier);
/// Also arrives.
void rj_sim_copy_bulk(void* to, const void* from, int bytes, void* barrier);

void rj_sim_wgmma_fence();
/// `sums` change at the wait. `b` is where the first column would start, were it not swizzled.
void rj_sim_wgmma(Element type, int columns, float* sums, Words a, const void* b, bool by_rows, bool adds);
void rj_sim_wgmma_commit();
void rj_sim_wgmma_wait(int groups_left);
void rj_sim_set_registers(int count, bool grows);
}

}  // namespace rudajit::sim
