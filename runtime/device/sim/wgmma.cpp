// wgmma with A in registers, and B in shared memory with its depth contiguous.
//
// Each warp of the group computes its own 16 rows, at the wait. Until then its sums keep their old values, and its
// reads of B are in flight, so a write there is an error.
#include <cstring>
#include <utility>

#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/memory.hpp"
#include "runtime/device/sim/tensor_core.hpp"
#include "runtime/device/sim/warp.hpp"

namespace rudajit::sim {
namespace {

constexpr std::size_t piece_bytes = 16;
constexpr int warps_per_group = 4;

/// The offset in shared memory of the first or second 16 bytes of a column of B.
///
/// Unswizzled, 8 columns of one piece lie together, and the next piece is the leading offset further on. Swizzled, a
/// column is a row of 32, 64 or 128 bytes, and address bits from 7 up are XORed into those from 4 up. Either way the
/// next 8 columns are the stride offset further on.
std::size_t offset_of_piece(u64 descriptor, std::size_t column, std::size_t piece) {
  const auto field = [&](int shift) { return ((descriptor >> shift) & 0x3fff) * piece_bytes; };
  const std::size_t group = field(0) + (column / 8 * field(32));
  const u64 swizzle = descriptor >> 62;
  if (swizzle == 0) return group + (piece * field(16)) + (column % 8 * piece_bytes);
  const std::size_t row_bytes = std::size_t{256} >> swizzle;
  const std::size_t plain = group + (column % 8 * row_bytes) + (piece * piece_bytes);
  return plain ^ ((plain >> 3) & (row_bytes - piece_bytes));
}

void issue(Warp& warp, u32 lanes) {
  require_whole_warp(warp, lanes);
  Thread& leader = warp.lanes[0];
  if (std::cmp_greater((leader.index / warp_size / warps_per_group + 1) * warps_per_group,
                       leader.block->warps.size())) {
    throw Fault("executes wgmma in an incomplete group of warps");
  }
  if (!warp.wgmma_fenced) throw Fault("executes wgmma with no wgmma.fence before it");
  const auto [descriptor, shape, accumulate] = leader.collective.uniform;
  if (((descriptor >> 49) & 7) != 0) throw Fault("gives wgmma a base offset, which the simulator does not model");

  Wgmma wgmma{.a_type = static_cast<Operand>(leader.collective.b[0]),
              .b_type = static_cast<Operand>(leader.collective.b[1]),
              .columns = static_cast<int>(shape),
              .descriptor = descriptor,
              .accumulate = accumulate != 0,
              .a = {},
              .sums = {}};
  for (const Thread& lane : warp.lanes) {
    wgmma.a[lane.lane()] = lane.collective.a;
    wgmma.sums[lane.lane()] = const_cast<void*>(lane.collective.pointer);
  }
  // The warp reads as one, so it is enough that any of its lanes has waited for B.
  order_lanes(warp, lanes);
  const Access read{.time = in_flight, .agent = leader.view.agent, .use = Use::read, .async_proxy = true};
  for (int piece = 0; piece < 2 * wgmma.columns; ++piece) {
    const std::byte* bytes = leader.block->shared + offset_of_piece(descriptor, piece / 2, piece % 2);
    check_shared(leader, bytes, piece_bytes, read);
  }
  warp.wgmmas.add(wgmma);
}

void land(Thread& leader, const Wgmma& wgmma) {
  const TensorCore core(wgmma.a_type, wgmma.a);
  for (std::size_t group = 0; std::cmp_less(group, wgmma.columns / 8); ++group) {
    std::array<Line, 8> columns{};
    for (std::size_t piece = 0; piece < 16; ++piece) {
      const std::size_t offset = offset_of_piece(wgmma.descriptor, (8 * group) + (piece / 2), piece % 2);
      std::memcpy(&columns[piece / 2][piece % 2 * 4], leader.block->shared + offset, piece_bytes);
      leader.block->shadow.land(offset, piece_bytes, leader.view);
    }
    const auto registers = [&](int lane) {
      return static_cast<std::byte*>(wgmma.sums[lane]) + (group * sizeof(Words));
    };
    Fragment sums{};
    for (int lane = 0; wgmma.accumulate && lane < warp_size; ++lane) {
      std::memcpy(&sums[lane], registers(lane), sizeof(Words));
    }
    core.accumulate(wgmma.b_type, columns, sums);
    for (int lane = 0; lane < warp_size; ++lane) std::memcpy(registers(lane), &sums[lane], sizeof(Words));
  }
}

void wgmma(Thread& thread, Operand a_type, Operand b_type, int columns, void* sums, Words a, u64 b_descriptor,
           bool accumulate) {
  meet(thread, {.name = "wgmma",
                .compute = issue,
                .uniform = {b_descriptor, static_cast<u64>(columns), accumulate ? 1U : 0U},
                .a = a,
                .b = Words{static_cast<u32>(a_type), static_cast<u32>(b_type)},
                .pointer = sums});
}

void wgmma_fence(Thread& thread) {
  const auto fence = [](Warp& warp, u32 lanes) {
    require_whole_warp(warp, lanes);
    warp.wgmma_fenced = true;
  };
  meet(thread, {.name = "wgmma.fence", .compute = fence});
}

void wgmma_commit(Thread& thread) {
  const auto commit = [](Warp& warp, u32 lanes) {
    require_whole_warp(warp, lanes);
    warp.wgmmas.commit();
  };
  meet(thread, {.name = "wgmma.commit_group", .compute = commit});
}

void wgmma_wait(Thread& thread, int groups_left) {
  const auto wait = [](Warp& warp, u32 lanes) {
    require_whole_warp(warp, lanes);
    Thread& leader = warp.lanes[0];
    warp.wgmmas.wait(static_cast<int>(leader.collective.uniform[0]), [&](const Wgmma& done) { land(leader, done); });
    order_lanes(warp, lanes);
  };
  meet(thread, {.name = "wgmma.wait_group", .compute = wait, .uniform = {static_cast<u64>(groups_left)}});
}

}  // namespace

Imports wgmma_calls() {
  return {RUDAJIT_SIM_CALL(wgmma), RUDAJIT_SIM_CALL(wgmma_fence), RUDAJIT_SIM_CALL(wgmma_commit),
          RUDAJIT_SIM_CALL(wgmma_wait)};
}

}  // namespace rudajit::sim
