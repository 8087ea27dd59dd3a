// Instructions that the lanes of a warp execute together.
#pragma once

#include <bit>

#include "runtime/device/sim/machine.hpp"

namespace rudajit::sim {

/// Waits until every lane of the mask that has not ended is in the same instruction, and returns this lane's result.
Words meet(Thread& thread, const Collective& instruction);

/// The thread has ended, so the others no longer wait for it.
void leave_warp(Thread& thread);

/// For instructions that PTX marks .aligned. Throws Fault.
void require_whole_warp(const Warp& warp, u32 lanes);

/// What each of the lanes has done in memory is now known to the others.
void order_lanes(Warp& warp, u32 lanes);

template <class Visit>
void for_each_lane(Warp& warp, u32 lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(warp.lanes[std::countr_zero(lanes)]);
}

}  // namespace rudajit::sim
