// wgmma with A in registers, and B in shared memory under the 128-byte swizzle.
//
// Each warp of the group computes its own 16 rows, at the wait. Until then its sums keep their old values, and its
// reads of B are in flight, so a write there is an error.
#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/memory.hpp"
#include "runtime/device/sim/tensor_core.hpp"
#include "runtime/device/sim/warp.hpp"

namespace rudajit::sim {
namespace {

constexpr std::size_t chunk_bytes = 16;
constexpr std::size_t column_bytes = 128;
constexpr int warps_per_group = 4;
constexpr int least_registers = 24;
constexpr int most_registers = 256;

/// The offset in shared memory of one of the 16 chunks that hold 8 columns from `first` on: half a column, or by rows
/// a row's share. The swizzle is a function of the address alone: its bits 7 to 9 are XORed into bits 4 to 6.
std::size_t offset_of_chunk(const Wgmma& wgmma, std::size_t first, std::size_t chunk) {
  const std::size_t line = wgmma.by_rows ? chunk : first + (chunk / 2);
  const std::size_t place = wgmma.by_rows ? first / 8 : chunk % 2;
  const std::size_t plain = wgmma.b_offset + (line * column_bytes) + (place * chunk_bytes);
  return plain ^ ((plain >> 3) & (column_bytes - chunk_bytes));
}

Thread& leader_of(Warp& warp, u32 lanes) {
  require_whole_warp(warp, lanes);
  Thread& leader = warp.lanes[0];
  if (std::cmp_greater(round_up((leader.index / warp_size) + 1, warps_per_group), leader.block->warps.size())) {
    throw Fault("executes " + std::string(leader.collective.name) + " in an incomplete group of warps");
  }
  return leader;
}

void issue(Warp& warp, u32 lanes) {
  Thread& leader = leader_of(warp, lanes);
  if (!warp.wgmma_fenced) throw Fault("executes wgmma with no wgmma.fence before it");
  const auto [type, columns, b_offset] = leader.collective.uniform;
  Wgmma& wgmma = warp.wgmmas.add();
  wgmma.type = static_cast<Element>(type);
  wgmma.columns = columns;
  wgmma.b_offset = b_offset;
  wgmma.by_rows = leader.collective.b[0] != 0;
  wgmma.adds = leader.collective.b[1] != 0;
  for (const Thread& lane : warp.lanes) {
    wgmma.a[lane.lane()] = lane.collective.a;
    wgmma.sums[lane.lane()] = static_cast<float*>(const_cast<void*>(lane.collective.pointer));
  }
  // The warp reads as one, so it is enough that any of its lanes has waited for B.
  order_lanes(warp, lanes);
  const Access read{.time = in_flight, .agent = leader.view.agent, .use = Use::read, .async_proxy = true};
  for (int chunk = 0; chunk < 2 * columns; ++chunk) {
    check_shared(leader, leader.block->shared + offset_of_chunk(wgmma, chunk / 16 * std::size_t{8}, chunk % 16),
                 chunk_bytes, read);
  }
}

void land(Thread& leader, const Wgmma& wgmma) {
  const TensorCore core(wgmma.type, wgmma.a);
  for (std::size_t first = 0; first < wgmma.columns; first += 8) {
    std::array<Line, 8> columns;
    for (std::size_t chunk = 0; chunk < 16; ++chunk) {
      const std::size_t offset = offset_of_chunk(wgmma, first, chunk);
      const std::byte* from = leader.block->shared + offset;
      if (wgmma.by_rows) {
        for (std::size_t column = 0; column < 8; ++column) {
          std::memcpy(reinterpret_cast<std::byte*>(&columns[column]) + (2 * chunk), from + (2 * column), 2);
        }
      } else {
        std::memcpy(&columns[chunk / 2][chunk % 2 * 4], from, chunk_bytes);
      }
      leader.block->shadow.land(offset, chunk_bytes, leader.view.agent, leader.view.agent, leader.view.time);
    }
    std::array<Floats, warp_size> sums{};
    for (int lane = 0; lane < warp_size && wgmma.adds; ++lane)
      std::memcpy(&sums[lane], wgmma.sums[lane] + (first / 2), sizeof(Floats));
    core.accumulate(columns, sums);
    for (int lane = 0; lane < warp_size; ++lane)
      std::memcpy(wgmma.sums[lane] + (first / 2), &sums[lane], sizeof(Floats));
  }
}

void wgmma(Thread& thread, Element type, int columns, float* sums, Words a, const void* b, bool by_rows, bool adds) {
  check_alignment(b, chunk_bytes, "wgmma");
  const auto b_offset = static_cast<int>(static_cast<const std::byte*>(b) - thread.block->shared);
  meet(thread, {.name = "wgmma",
                .compute = issue,
                .uniform = {static_cast<int>(type), columns, b_offset},
                .a = a,
                .b = Words{by_rows ? 1U : 0U, adds ? 1U : 0U},
                .pointer = sums});
}

void wgmma_fence(Thread& thread) {
  const auto fence = [](Warp& warp, u32 lanes) { leader_of(warp, lanes).warp->wgmma_fenced = true; };
  meet(thread, {.name = "wgmma.fence", .compute = fence});
}

void wgmma_commit(Thread& thread) {
  const auto commit = [](Warp& warp, u32 lanes) { leader_of(warp, lanes).warp->wgmmas.commit(); };
  meet(thread, {.name = "wgmma.commit_group", .compute = commit});
}

void wgmma_wait(Thread& thread, int groups_left) {
  const auto wait = [](Warp& warp, u32 lanes) {
    Thread& leader = leader_of(warp, lanes);
    warp.wgmmas.wait(leader.collective.uniform[0], [&](const Wgmma& done) { land(leader, done); });
    order_lanes(warp, lanes);
  };
  meet(thread, {.name = "wgmma.wait_group", .compute = wait, .uniform = {groups_left}});
}

/// Registers are counted for one lane of each warp. A warp that grows waits until others have given up enough.
void set_registers(Thread& thread, int count, bool grows) {
  if (thread.lane() == 0) {
    RegisterPool& pool = thread.block->spare_registers;
    const int more = count - thread.warp->registers;
    if (count % 8 != 0 || count < least_registers || count > most_registers || (grows ? more < 0 : more > 0)) {
      throw Fault((grows ? "grows from " : "shrinks from ") + std::to_string(thread.warp->registers) +
                  " registers to " + std::to_string(count));
    }
    while (pool.count < more) wait_for(thread, pool);
    pool.count -= more;
    thread.warp->registers = count;
    if (!grows) wake(*thread.grid, pool);
  }
  meet(thread, {.name = "setmaxnreg", .compute = [](Warp& warp, u32 lanes) { leader_of(warp, lanes); }});
}

}  // namespace

std::string RegisterPool::describe(const Thread& /*waiter*/) const {
  return "for more registers than the other warps give up";
}

Imports wgmma_calls() {
  return {RUDAJIT_SIM_CALL(wgmma), RUDAJIT_SIM_CALL(wgmma_fence), RUDAJIT_SIM_CALL(wgmma_commit),
          RUDAJIT_SIM_CALL(wgmma_wait), RUDAJIT_SIM_CALL(set_registers)};
}

}  // namespace rudajit::sim
