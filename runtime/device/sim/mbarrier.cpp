// mbarrier objects, and the bulk copies that report to them.
//
// A bulk copy moves its bytes at once, in the name of the barrier's own agent. Only a thread that has waited for the
// phase follows that agent, so any earlier access is reported as a race.
#include <cstring>

#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/memory.hpp"

namespace rudajit::sim {
namespace {

/// The state is kept here. The object in shared memory holds this, to show if it is overwritten.
constexpr u64 initialized_mark = 0x7265'6972'7261'626d;
constexpr int max_count = (1 << 20) - 1;
constexpr int bulk_alignment = 16;

/// Counts as reading the object, so it must follow the initialisation.
MBarrier& use(Thread& thread, const void* pointer) {
  check_alignment(pointer, sizeof(u64), "an mbarrier");
  check_shared(thread, pointer, sizeof(u64), Use::read);
  const auto found = thread.block->mbarriers.find(pointer);
  if (found == thread.block->mbarriers.end() || *static_cast<const u64*>(pointer) != initialized_mark) {
    throw Fault("uses an mbarrier that is not initialised, or was overwritten");
  }
  return found->second;
}

void end_phase_if_done(Grid& grid, MBarrier& barrier) {
  if (barrier.arrived < barrier.expected || barrier.bytes_due != 0) return;
  barrier.arrived = 0;
  ++barrier.phases_done;
  barrier.order.publish();
  wake(grid, barrier);
}

void mbarrier_init(Thread& thread, void* pointer, int arrivals) {
  if (arrivals < 1 || arrivals > max_count)
    throw Fault("makes an mbarrier for " + std::to_string(arrivals) + " arrivals");
  check_alignment(pointer, sizeof(u64), "an mbarrier");
  check_shared(thread, pointer, sizeof(u64), Use::write);
  *static_cast<u64*>(pointer) = initialized_mark;
  MBarrier& barrier = thread.block->mbarriers[pointer];
  if (barrier.copier == 0) barrier.copier = thread.block->earlier_launches() + thread.block->mbarriers.size();
  barrier.expected = arrivals;
  barrier.arrived = 0;
  barrier.bytes_due = 0;
  barrier.phases_done = 0;
}

void mbarrier_arrive(Thread& thread, void* pointer, int expected_bytes) {
  MBarrier& barrier = use(thread, pointer);
  if (expected_bytes < 0 || expected_bytes > max_count) {
    throw Fault("tells an mbarrier to expect " + std::to_string(expected_bytes) + " bytes");
  }
  if (barrier.arrived == barrier.expected) throw Fault("arrives once too often " + barrier.describe(thread));
  barrier.order.release(thread.view);
  barrier.bytes_due += expected_bytes;
  ++barrier.arrived;
  end_phase_if_done(*thread.grid, barrier);
}

/// A waiter that two phases pass by waits on, as it would on the hardware.
void mbarrier_wait(Thread& thread, void* pointer, int parity) {
  MBarrier& barrier = use(thread, pointer);
  while (barrier.phases_done % 2 == static_cast<unsigned>(parity) % 2) wait_for(thread, barrier);
  barrier.order.acquire(thread.view);
}

void copy_bulk(Thread& thread, void* to, const void* from, int bytes, void* barrier_pointer) {
  if (bytes <= 0 || bytes % bulk_alignment != 0) {
    throw Fault("starts a bulk copy of " + std::to_string(bytes) + " bytes, not a positive multiple of 16");
  }
  check_alignment(to, bulk_alignment, "a bulk copy");
  check_alignment(from, bulk_alignment, "a bulk copy");
  check_global(thread, from, bytes, Use::read);
  MBarrier& barrier = use(thread, barrier_pointer);
  const Access write{.time = ++barrier.copies, .agent = barrier.copier, .use = Use::write, .async_proxy = true};
  check_shared(thread, to, bytes, write);

  std::memcpy(to, from, bytes);
  barrier.order.release(write.agent, write.time);
  barrier.bytes_due -= bytes;
  end_phase_if_done(*thread.grid, barrier);
}

}  // namespace

std::string MBarrier::describe(const Thread& /*waiter*/) const {
  return "at an mbarrier whose phase " + std::to_string(phases_done) + " has had " + std::to_string(arrived) + " of " +
         std::to_string(expected) + " arrivals, and expects " + std::to_string(bytes_due) + " more bytes";
}

Imports mbarrier_calls() {
  return {RUDAJIT_SIM_CALL(mbarrier_init), RUDAJIT_SIM_CALL(mbarrier_arrive), RUDAJIT_SIM_CALL(mbarrier_wait),
          RUDAJIT_SIM_CALL(copy_bulk)};
}

}  // namespace rudajit::sim
