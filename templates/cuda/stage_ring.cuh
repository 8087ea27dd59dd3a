// A ring of stages in shared memory, which some warps fill from global memory and the others read.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/ptx.cuh"

namespace rudajit::cuda {

/// Each thread has its own copy, which keeps its own place in the ring. Whole warps call each function.
struct StageRing {
  u8* memory;
  u64* barriers;  ///< per stage: full, then empty
  int stages;
  int stage_bytes;
  int stage = 0;
  int lap = 0;  ///< its parity

  /// A sync_block() must follow.
  RJ_FN void init(int filling_arrivals, int reading_warps) const {
    if (static_cast<int>(threadIdx.x) < stages) {
      ptx::barrier_init(barriers + 2 * threadIdx.x, filling_arrivals);
      ptx::barrier_init(barriers + 2 * threadIdx.x + 1, reading_warps);
    }
  }

  /// Waits until the next stage is free, and calls `start_copies(stage's memory, barrier to arrive at)`.
  template <class Copies>
  RJ_FN void fill(const Copies& start_copies) {
    ptx::barrier_wait(barriers + 2 * stage + 1, lap ^ 1);
    start_copies(data(stage), barriers + 2 * stage);
    ptx::sync_warp();  // a lane that fell a lap behind would wait for a phase that has gone
    advance();
  }

  /// Waits until this stage is full.
  RJ_FN void wait() const { ptx::barrier_wait(barriers + 2 * stage, lap); }

  [[nodiscard]] RJ_FN u8* data(int index) const { return memory + index * stage_bytes; }

  RJ_FN void release(int index, int lane) const {
    ptx::sync_warp();
    if (lane == 0) ptx::barrier_arrive(barriers + 2 * index + 1);
  }

  RJ_FN void advance() {
    if (++stage == stages) {
      stage = 0;
      lap ^= 1;
    }
  }
};

}  // namespace rudajit::cuda
