// Asynchronous copies, and the mbarriers that they can report to.
//
// A copy moves its bytes at once, but they count as in flight, or as written by the barrier's own agent, which only a
// thread that has waited for the phase follows. So an access before the wait is an error.
#include <cstring>

#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/memory.hpp"

namespace rudajit::sim {
namespace {

/// The state is kept here. The object in shared memory holds this, to show if it is overwritten.
constexpr u64 initialized_mark = 0x7265'6972'7261'626d;
constexpr int max_count = (1 << 20) - 1;
constexpr int chunk_bytes = 16;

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

void arrive(Thread& thread, MBarrier& barrier) {
  barrier.order.release(thread.view);
  if (++barrier.arrived < barrier.expected) return;
  barrier.arrived = 0;
  ++barrier.phases_done;
  barrier.order.release(barrier.copier, barrier.copies);
  barrier.order.publish();
  wake(*thread.grid, barrier);
}

void check_destination(Thread& thread, const void* to, int bytes, const Access& write) {
  check_alignment(to, chunk_bytes, "an asynchronous copy");
  check_shared(thread, to, bytes, write);
}

void copy(Thread& thread, void* to, const void* from, int bytes) {
  check_alignment(from, chunk_bytes, "an asynchronous copy");
  check_copy_source(thread, from, bytes);
  std::memcpy(to, from, bytes);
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
  barrier.phases_done = 0;
}

void mbarrier_arrive(Thread& thread, void* pointer) { arrive(thread, use(thread, pointer)); }

/// A waiter that two phases pass by waits on, as it would on the hardware.
void mbarrier_wait(Thread& thread, void* pointer, int parity) {
  MBarrier& barrier = use(thread, pointer);
  while (barrier.phases_done % 2 == static_cast<unsigned>(parity) % 2) wait_for(thread, barrier);
  barrier.order.acquire(thread.view);
}

void copy_async(Thread& thread, void* to, const void* from) {
  check_destination(thread, to, chunk_bytes, {.time = in_flight, .agent = thread.view.agent, .use = Use::write});
  copy(thread, to, from, chunk_bytes);
  thread.copies.add() = static_cast<std::byte*>(to) - thread.block->shared;
}

void copy_commit(Thread& thread) { thread.copies.commit(); }

void copy_wait(Thread& thread, int groups_left) {
  thread.copies.wait(groups_left, [&](std::size_t offset) {
    thread.block->shadow.land(offset, chunk_bytes, thread.view.agent, thread.view.agent, thread.view.time);
  });
}

void arrive_after_copies(Thread& thread, void* pointer) {
  MBarrier& barrier = use(thread, pointer);
  thread.copies.wait_for_all([&](std::size_t offset) {
    thread.block->shadow.land(offset, chunk_bytes, thread.view.agent, barrier.copier, ++barrier.copies);
  });
  arrive(thread, barrier);
}

void copy_bulk(Thread& thread, void* to, const void* from, int bytes, void* pointer) {
  if (bytes <= 0 || bytes > max_count || bytes % chunk_bytes != 0) {
    throw Fault("starts a bulk copy of " + std::to_string(bytes) + " bytes, not a positive multiple of 16 below 2^20");
  }
  MBarrier& barrier = use(thread, pointer);
  check_destination(thread, to, bytes,
                    {.time = ++barrier.copies, .agent = barrier.copier, .use = Use::write, .async_proxy = true});
  copy(thread, to, from, bytes);
  arrive(thread, barrier);
}

}  // namespace

std::string MBarrier::describe(const Thread& /*waiter*/) const {
  return "at an mbarrier whose phase " + std::to_string(phases_done) + " has had " + std::to_string(arrived) + " of " +
         std::to_string(expected) + " arrivals";
}

Imports pipeline_calls() {
  return {RUDAJIT_SIM_CALL(mbarrier_init),       RUDAJIT_SIM_CALL(mbarrier_arrive),
          RUDAJIT_SIM_CALL(mbarrier_wait),       RUDAJIT_SIM_CALL(copy_async),
          RUDAJIT_SIM_CALL(arrive_after_copies), RUDAJIT_SIM_CALL(copy_commit),
          RUDAJIT_SIM_CALL(copy_wait),           RUDAJIT_SIM_CALL(copy_bulk)};
}

}  // namespace rudajit::sim
