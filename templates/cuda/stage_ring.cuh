// A ring of stages in shared memory, which one warp fills from global memory and the others read.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/ptx.cuh"

namespace rudajit::cuda {

/// Each thread has its own copy, which keeps its own place in the ring.
template <int StageBytes>
struct StageRing {
  u8* memory;
  u64* barriers;  ///< per stage: full, then empty
  int stages;
  int stage = 0;
  int lap = 0;  ///< its parity

  /// A sync_block() must follow.
  RJ_FN void init(int reading_warps) const {
    if (static_cast<int>(threadIdx.x) < stages) {
      ptx::barrier_init(barriers + 2 * threadIdx.x, RJ_SM >= 90 ? 1 : warp_size);
      ptx::barrier_init(barriers + 2 * threadIdx.x + 1, reading_warps);
    }
  }

  /// A whole warp calls it.
  RJ_FN void fill(const u8* from, int lane) {
    u8* to = data(stage);
    ptx::barrier_wait(barriers + 2 * stage + 1, lap ^ 1);
#if RJ_SM >= 90
    if (lane == 0) ptx::copy_bulk(to, from, StageBytes, barriers + 2 * stage);
#else
    RJ_UNROLL
    for (int offset = 0; offset < StageBytes; offset += 16 * warp_size) {
      ptx::copy_async(to + offset + 16 * lane, from + offset + 16 * lane);
    }
    ptx::barrier_arrive_after_copies(barriers + 2 * stage);
#endif
    ptx::sync_warp();  // a lane that fell a lap behind would wait for a phase that has gone
    advance();
  }

  /// Waits for the next stage, gives its number, and moves on.
  RJ_FN int take() {
    const int taken = stage;
    ptx::barrier_wait(barriers + 2 * stage, lap);
    advance();
    return taken;
  }

  [[nodiscard]] RJ_FN u8* data(int taken) const { return memory + taken * StageBytes; }

  /// A whole warp calls it, once it has read all that it needs of a stage that it took.
  RJ_FN void release(int taken, int lane) const {
    ptx::sync_warp();
    if (lane == 0) ptx::barrier_arrive(barriers + 2 * taken + 1);
  }

 private:
  RJ_FN void advance() {
    if (++stage == stages) {
      stage = 0;
      lap ^= 1;
    }
  }
};

}  // namespace rudajit::cuda
