// Threads of a warp, of a block, and of neighbouring launches.
#pragma once

#include "common/base.hpp"

namespace rudajit::ptx {

RJ_FN void sync_block() { __syncthreads(); }
RJ_FN void sync_warp() { __syncwarp(); }

/// Every lane takes part in a shuffle.
RJ_FN int shuffle(int value, int from_lane) { return __shfl_sync(0xffffffffU, value, from_lane); }
RJ_FN float shuffle_xor(float value, int lane_mask) { return __shfl_xor_sync(0xffffffffU, value, lane_mask); }

/// Until this returns, an overlapping launch may touch only memory that no earlier launch on its stream writes.
RJ_FN void wait_for_earlier_launches() {
#if RJ_SM >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Once every block has called this or ended, an overlapping launch behind this one may start.
RJ_FN void admit_next_launch() {
#if RJ_SM >= 90
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace rudajit::ptx
