// __syncthreads. The hardware lets off threads that have ended; this does not.
#include "runtime/device/sim/hooks.hpp"

namespace rudajit::sim {
namespace {

int barrier(Thread& thread, bool vote) {
  Barrier& whole = thread.block->barrier;
  whole.order.release(thread.view);
  whole.votes += vote ? 1 : 0;
  if (whole.waiters.size() + 1 < thread.block->threads.size()) {
    wait_for(thread, whole);
    return thread.barrier_votes;
  }

  const Knowledge& known = whole.order.publish();
  for (Thread& each : thread.block->threads) {
    each.view.known = known;
    each.barrier_votes = whole.votes;
  }
  whole.votes = 0;
  // The last to come takes its place among the others, or its warp would always be the first to go on.
  whole.waiters.push_back(&thread);
  wake(*thread.grid, whole);
  thread.fiber->suspend();
  return thread.barrier_votes;
}

}  // namespace

std::string Barrier::describe(const Thread& waiter) const {
  return "at a barrier that only " + std::to_string(waiters.size()) + " of " +
         std::to_string(waiter.block->threads.size()) + " threads reach";
}

Imports barrier_calls() { return {RUDAJIT_SIM_CALL(barrier)}; }

}  // namespace rudajit::sim
