// Twins of cuda/ptx/threads.cuh.
#pragma once

#include "sim/language.hpp"

namespace rudajit::ptx {

RJ_FN void sync_block() { __syncthreads(); }
RJ_FN void sync_warp() { __syncwarp(); }
RJ_FN int shuffle(int value, int from_lane) { return __shfl_sync(~0U, value, from_lane); }
RJ_FN float shuffle_xor(float value, int lane_mask) { return __shfl_xor_sync(~0U, value, lane_mask); }
RJ_FN void wait_for_earlier_launches() { sim::rj_sim_wait_for_earlier_launches(); }

/// The next launch is checked as if it had been admitted at once.
RJ_FN void admit_next_launch() {}

}  // namespace rudajit::ptx
