// What a simulated kernel asks of the simulator. Both sides include this. Every pointer is a generic one.
#pragma once

#include "common/base.hpp"

namespace rudajit::sim {

/// Up to four registers, passed in one of the CPU's so that they need no memory, and so no check.
using Words = u32 __attribute__((vector_size(16)));

enum class Special : int { thread, block_x, block_y, block_z, threads, grid_x, grid_y, grid_z };

/// What a tensor-core instruction's registers hold. Sums are f32 for the floats, and i32 for the integers.
enum class Operand : int { f16, bf16, s8, u8 };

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
void rj_sim_access(const void* pointer, u64 bytes, int alignment, int writes);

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
void rj_sim_wait_for_previous_grid();

/// Returns the number of threads that voted true.
int rj_sim_barrier(bool vote);

void rj_sim_warp_sync(u32 mask);
u32 rj_sim_shuffle(u32 mask, u32 value, int source_lane);
u32 rj_sim_ballot(u32 mask, bool vote);
Words rj_sim_load_matrices(const void* row, int count, bool transposed);
/// 16 rows by 8 columns by 32 bytes deep. A smaller shape leaves the registers that it lacks at zero.
Words rj_sim_mma(Operand a_type, Operand b_type, Words a, Words b, Words sums);

/// Copies `source_bytes`, and fills the rest of `bytes` with zeros.
void rj_sim_copy_async(void* to, const void* from, int bytes, int source_bytes);
void rj_sim_copy_commit();
void rj_sim_copy_wait(int groups_left);

void rj_sim_mbarrier_init(void* barrier, int arrivals);
void rj_sim_mbarrier_arrive(void* barrier, int expected_bytes);
void rj_sim_mbarrier_wait(void* barrier, int parity);
void rj_sim_copy_bulk(void* to, const void* from, int bytes, void* barrier);

void rj_sim_wgmma_fence();
/// `sums` are the thread's columns / 2 accumulators, which change at the wait.
void rj_sim_wgmma(Operand a_type, Operand b_type, int columns, void* sums, Words a, u64 b_descriptor, bool accumulate);
void rj_sim_wgmma_commit();
void rj_sim_wgmma_wait(int groups_left);
}

}  // namespace rudajit::sim
