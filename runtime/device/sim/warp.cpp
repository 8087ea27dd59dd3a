#include "runtime/device/sim/warp.hpp"

#include <cstring>
#include <utility>

#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/memory.hpp"

namespace rudajit::sim {
namespace {

bool has(u32 lanes, u32 lane) { return lane < warp_size && ((lanes >> lane) & 1) != 0; }

/// Those of the live lanes of the thread's mask that are not in its instruction.
u32 absent_lanes(const Thread& thread) {
  Warp& warp = *thread.warp;
  const Collective& own = thread.collective;
  u32 absent = own.mask & warp.live;
  for_each_lane(warp, absent & warp.waiting, [&](const Thread& lane) {
    const Collective& other = lane.collective;
    if (other.compute == own.compute && other.mask == own.mask && other.uniform == own.uniform) {
      absent &= ~(1U << lane.lane());
    }
  });
  return absent;
}

/// The woken lanes go ahead of all other threads, so that the warp runs on.
bool complete_if_all_came(const Thread& thread) {
  Warp& warp = *thread.warp;
  const u32 lanes = thread.collective.mask & warp.live;
  if ((lanes & ~warp.waiting) != 0 || absent_lanes(thread) != 0) return false;
  thread.collective.compute(warp, lanes);
  warp.waiting &= ~lanes;
  for_each_lane(warp, lanes, [&](Thread& lane) {
    if (std::exchange(lane.waits_for, nullptr) != nullptr) thread.grid->ready.push_front(&lane);
  });
  return true;
}

void warp_sync(Thread& thread, u32 mask) { meet(thread, {.name = "__syncwarp", .compute = order_lanes, .mask = mask}); }

/// Like a vote, a shuffle does not order memory.
u32 shuffle(Thread& thread, u32 mask, u32 value, int source_lane) {
  const auto exchange = [](Warp& warp, u32 lanes) {
    for_each_lane(warp, lanes, [&](Thread& lane) {
      const u32 source = lane.collective.b[0];
      lane.collective.result[0] = has(lanes, source) ? warp.lanes[source].collective.a[0] : poison_word;
    });
  };
  const Words source{static_cast<u32>(source_lane)};
  return meet(thread, {.name = "a shuffle", .compute = exchange, .mask = mask, .a = Words{value}, .b = source})[0];
}

u32 ballot(Thread& thread, u32 mask, bool vote) {
  const auto count = [](Warp& warp, u32 lanes) {
    u32 votes = 0;
    for_each_lane(warp, lanes, [&](const Thread& lane) { votes |= lane.collective.a[0] << lane.lane(); });
    for_each_lane(warp, lanes, [&](Thread& lane) { lane.collective.result[0] = votes; });
  };
  return meet(thread, {.name = "a vote", .compute = count, .mask = mask, .a = Words{vote ? 1U : 0U}})[0];
}

/// Lane 8m + r points at row r of matrix m. Lane 4r + w gets that row's word w.
void distribute_matrices(Warp& warp, u32 lanes) {
  require_whole_warp(warp, lanes);
  for (const Thread& source : warp.lanes) {
    Words row;
    std::memcpy(&row, source.collective.pointer, sizeof row);
    for (int word = 0; word < 4; ++word) {
      warp.lanes[(source.lane() % 8 * 4) + word].collective.result[source.lane() / 8] = row[word];
    }
  }
  // No lane has its result before all the rows are read.
  order_lanes(warp, lanes);
}

Words load_matrices(Thread& thread, const void* row) {
  check_alignment(row, sizeof(Words), "ldmatrix");
  check_shared(thread, row, sizeof(Words), Use::read);
  return meet(thread, {.name = "ldmatrix", .compute = distribute_matrices, .pointer = row});
}

/// Lane 4r + w holds columns 2w and 2w + 1 of row r, of each of four matrices.
Words transpose_matrices(Thread& thread, Words pairs) {
  const auto transpose = [](Warp& warp, u32 lanes) {
    require_whole_warp(warp, lanes);
    for (Thread& lane : warp.lanes) {
      const int column = lane.lane() / 4;
      const auto from_row = [&](int row) {
        return (warp.lanes[(4 * row) + (column / 2)].collective.a >> (column % 2 * 16)) & 0xffff;
      };
      lane.collective.result = from_row(lane.lane() % 4 * 2) | from_row((lane.lane() % 4 * 2) + 1) << 16;
    }
  };
  return meet(thread, {.name = "a transposition", .compute = transpose, .a = pairs});
}

}  // namespace

Words meet(Thread& thread, const Collective& instruction) {
  if (!has(instruction.mask, thread.lane())) throw Fault("is not in its own mask for " + std::string(instruction.name));
  thread.collective = instruction;
  thread.warp->waiting |= 1U << thread.lane();
  if (!complete_if_all_came(thread)) {
    thread.waits_for = thread.warp;
    thread.fiber->suspend();
  }
  return thread.collective.result;
}

void leave_warp(Thread& thread) {
  Warp& warp = *thread.warp;
  warp.live &= ~(1U << thread.lane());
  for_each_lane(warp, warp.waiting, [&](const Thread& lane) {
    if (has(warp.waiting, lane.lane())) complete_if_all_came(lane);
  });
  if (warp.live == 0 && !warp.wgmmas.empty()) throw Fault("ends with a wgmma that was never waited for");
}

void require_whole_warp(const Warp& warp, u32 lanes) {
  if (lanes == all_lanes) return;
  throw Fault("is in a warp of which only " + std::to_string(std::popcount(lanes)) + " lanes execute " +
              warp.lanes[std::countr_zero(lanes)].collective.name);
}

void order_lanes(Warp& warp, u32 lanes) {
  SyncPoint meeting;
  for_each_lane(warp, lanes, [&](Thread& lane) { meeting.release(lane.view); });
  const Knowledge& known = meeting.publish();
  for_each_lane(warp, lanes, [&](Thread& lane) { lane.view.known = known; });
}

std::string Warp::describe(const Thread& waiter) const {
  return "in " + std::string(waiter.collective.name) + ", which lane " +
         std::to_string(std::countr_zero(absent_lanes(waiter))) + " does not execute alike";
}

Imports warp_calls() {
  return {RUDAJIT_SIM_CALL(warp_sync), RUDAJIT_SIM_CALL(shuffle), RUDAJIT_SIM_CALL(ballot),
          RUDAJIT_SIM_CALL(load_matrices), RUDAJIT_SIM_CALL(transpose_matrices)};
}

}  // namespace rudajit::sim
