// Decides which thread runs next. A warp runs on until it has to wait, which puts warps as far out of step as the
// kernel allows.
#include <algorithm>
#include <list>

#include "rudajit/error.hpp"
#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/machine.hpp"
#include "runtime/device/sim/warp.hpp"

namespace rudajit::sim {
namespace {

/// Enough for blocks to interleave, and few enough to stay in the CPU's caches.
constexpr std::size_t usual_live_blocks = 3;
/// Each stack takes two of the 65,530 mappings that Linux gives a process.
constexpr std::size_t max_live_threads = 16384;
/// A loop that polls memory must not keep the others from running.
constexpr int accesses_per_turn = 2048;
/// After this many turns each with no block ending, the live blocks may be waiting for one that has not started.
constexpr std::size_t turns_until_stalled = 8;

/// Mapping a stack costs more than a short thread's whole run, so they are kept.
std::vector<std::unique_ptr<Fiber>>& idle_fibers() {
  static auto& fibers = *new std::vector<std::unique_ptr<Fiber>>;
  return fibers;
}

void check_block_end(const Block& block) {
  for (const auto& [address, barrier] : block.mbarriers) {
    if (block.ends.gathered()[barrier.copier] < barrier.copies)
      throw Fault("ends its block with an asynchronous copy that nobody has waited for");
  }
}

void end_thread(Thread& thread) {
  thread.ended = true;
  if (!thread.copies.empty()) throw Fault("ends with an asynchronous copy that it has not waited for");
  leave_warp(thread);
  thread.block->ends.release(thread.view);
  if (--thread.block->live_threads == 0) check_block_end(*thread.block);
}

void thread_body() {
  const Thread& thread = *running_thread;
  const Grid& grid = *thread.grid;
  grid.kernel.exported.run(grid.arguments);
  calling_line = "";
  hook<end_thread>();
  thread.fiber->suspend();
}

void make_ready(Grid& grid, std::vector<Thread*>& threads) {
  // An odd multiplier permutes the warps.
  const auto multiplier = static_cast<u32>(grid.random() * 2654435761U) | 1U;
  const auto flipped = static_cast<u32>(grid.random());
  const auto place = [&](const Thread* thread) {
    const u32 agent = thread->view.agent ^ flipped;
    return std::pair(agent / warp_size * multiplier, agent % warp_size);
  };
  std::ranges::sort(threads, {}, place);
  for (Thread* thread : threads) {
    thread->waits_for = nullptr;
    grid.ready.push_back(thread);
  }
  threads.clear();
}

void start(Grid& grid, Block& block) {
  auto& idle = idle_fibers();
  std::vector<Thread*> threads;
  for (Thread& thread : block.threads) {
    if (idle.empty()) idle.push_back(std::make_unique<Fiber>());
    thread.fiber = std::move(idle.back());
    idle.pop_back();
    thread.fiber->start(thread_body);
    thread.turn_left = accesses_per_turn;
    threads.push_back(&thread);
  }
  make_ready(grid, threads);
}

void record_deadlock(const Block& block) {
  const Thread& waiter = *std::ranges::find(block.threads, false, &Thread::ended);
  record_fault(waiter, ("waits for ever " + waiter.waits_for->describe(waiter)).c_str());
}

u32 special(Thread& thread, Special which) {
  const Launch& launch = thread.grid->launch;
  const Block& block = *thread.block;
  // In the order of Special.
  const std::array<i64, 10> values{thread.index,       block.index[0],    block.index[1], block.index[2],
                                   launch.threads,     launch.grid[0],    launch.grid[1], launch.grid[2],
                                   launch.block_yz[0], launch.block_yz[1]};
  return values.at(static_cast<int>(which));
}

void trap(Thread& /*thread*/) { throw Fault("traps"); }

/// A GPU would go on with any value.
void divide_by_zero(Thread& /*thread*/) { throw Fault("divides an integer by zero"); }

}  // namespace

void run_grid(Grid& grid, int processors) {
  const Launch& launch = grid.launch;
  const u64 blocks = u64{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  const std::size_t resident_blocks = std::min<std::size_t>(
      max_live_threads / launch.threads, i64{processors} * std::max(1, grid.kernel.exported.blocks_per_sm));
  std::list<Block> live;

  // Blocks start in the order of their indices, as on the hardware.
  for (u64 started = 0; grid.fault.empty() && (started < blocks || !live.empty());) {
    const bool stalled = grid.yields > turns_until_stalled * grid.ready.size();
    if (started < blocks && live.size() < resident_blocks && (live.size() < usual_live_blocks || stalled)) {
      start(grid, live.emplace_back(grid, started++));
      grid.yields = 0;
    } else if (grid.ready.empty()) {
      record_deadlock(live.front());
    } else {
      Thread& thread = *(running_thread = grid.ready.front());
      grid.ready.pop_front();
      thread.fiber->resume();
      if (!thread.ended) continue;
      idle_fibers().push_back(std::move(thread.fiber));
      if (thread.block->live_threads > 0) continue;
      live.remove_if([](const Block& block) { return block.live_threads == 0; });
      grid.yields = 0;
    }
  }
  if (!grid.fault.empty()) throw Error("in " + launch.variant.describe() + ": " + grid.fault);
}

void record_fault(const Thread& thread, const char* text) noexcept {
  const auto [x, y, z] = thread.block->index;
  thread.grid->fault = "thread " + std::to_string(thread.index) + " of block (" + std::to_string(x) + ", " +
                       std::to_string(y) + ", " + std::to_string(z) + ")" + thread.line + ' ' + text;
}

void wait_for(Thread& thread, Waitable& waitable) {
  thread.waits_for = &waitable;
  waitable.waiters.push_back(&thread);
  thread.fiber->suspend();
}

void wake(Grid& grid, Waitable& waitable) { make_ready(grid, waitable.waiters); }

void yield(Thread& thread) {
  Grid& grid = *thread.grid;
  ++grid.yields;
  grid.ready.push_back(&thread);
  thread.turn_left = accesses_per_turn;
  thread.fiber->suspend();
}

Imports grid_calls() {
  return {RUDAJIT_SIM_CALL(special),
          RUDAJIT_SIM_CALL(trap),
          RUDAJIT_SIM_CALL(yield),
          {"__ubsan_handle_divrem_overflow_abort", hook<divide_by_zero>}};
}

}  // namespace rudajit::sim
