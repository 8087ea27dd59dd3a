// Sorts the picks of a matmul_selected by expert, and plans the work that follows. One block, by counting.
//
// The sort is stable. A row's group decides whether its sums are split along K, so any other order would change bits
// from run to run. Each counting warp therefore owns a range of picks, and a count for every expert.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/lanes.cuh"

namespace rudajit::cuda {

struct Sort {
  using Arguments = SortArguments;
  static constexpr int threads = sort_warps * warp_size;
  static constexpr int blocks_per_sm = 1;

  struct alignas(8) Tally {
    int groups;
    int positions;

    RJ_FN Tally operator+(Tally other) const { return {groups + other.groups, positions + other.positions}; }
    RJ_FN Tally operator-(Tally other) const { return {groups - other.groups, positions - other.positions}; }
  };

  /// Calls `body(pick, expert)` in all lanes, for the warp's picks in order. The expert is -1 for a bad index. Past
  /// the end, both are.
  template <class Body>
  static RJ_FN void for_own_picks(const Arguments& arguments, int warp, int lane, const Body& body) {
    constexpr int in_flight = 4;
    const int end = lesser((warp + 1) * arguments.warp_picks, arguments.picks);
    RJ_LOOP
    for (int first = warp * arguments.warp_picks; first < end; first += in_flight * warp_size) {
      int experts[in_flight];
      RJ_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        experts[i] =
            arguments.selection.expert_of(arguments.selection.place_of(lesser(first + i * warp_size + lane, end - 1)));
      }
      RJ_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        const int pick = first + i * warp_size + lane;
        if (first + i * warp_size < end) body(pick < end ? pick : -1, pick < end ? experts[i] : -1);
      }
    }
  }

  /// Turns each count into the position of the first pick that it counted, and writes the groups. Returns their number.
  static RJ_FN int lay_out(const Arguments& arguments, int* counts, Tally* of_warps, int warp, int lane) {
    const int experts = arguments.selection.experts;
    Tally done{};
    RJ_LOOP
    for (int expert = static_cast<int>(threadIdx.x); expert - static_cast<int>(threadIdx.x) < experts;
         expert += threads) {
      const int counters = expert < experts ? arguments.counting_warps : 0;
      int rows = 0;
      for (int i = 0; i < counters; ++i) rows += counts[i * experts + expert];
      const Tally own{divide_up(rows, arguments.schedule.block_rows), round_up(rows, group_alignment)};
      const Tally in_warp = warp_scan(own, lane);
      if (lane == warp_size - 1) of_warps[warp] = in_warp;
      ptx::sync_block();
      const Tally in_block = warp_scan(of_warps[lane], lane);
      const Tally start = done + from_lane(in_block, warp) - of_warps[warp] + in_warp - own;
      done = done + from_lane(in_block, warp_size - 1);

      for (int i = 0, position = start.positions; i < counters; ++i) {
        const int count = counts[i * experts + expert];
        counts[i * experts + expert] = position;
        position += count;
      }
      RJ_LOOP
      for (int i = 0; i < own.groups; ++i) {
        const int before = i * arguments.schedule.block_rows;
        arguments.selection.groups[start.groups + i] = {expert, start.positions + before,
                                                        lesser(rows - before, arguments.schedule.block_rows)};
      }
      ptx::sync_block();
    }
    return done.groups;
  }

  /// The lanes with this lane's expert. A vote for each bit is quicker than the hardware's match.
  static RJ_FN u32 peers_of(int expert, int experts) {
    u32 peers = __ballot_sync(all_lanes, expert >= 0);
    RJ_LOOP
    for (int bit = 1; bit < experts; bit *= 2) {
      const u32 votes = __ballot_sync(all_lanes, (expert & bit) != 0);
      peers &= (expert & bit) != 0 ? votes : ~votes;
    }
    return peers;
  }

  static RJ_FN void sort(const Arguments& arguments, int* counts, Tally* of_warps) {
    const Selection& selection = arguments.selection;
    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const int warp = static_cast<int>(threadIdx.x) / warp_size;
    const int own = lesser(warp, arguments.counting_warps - 1) * selection.experts;
    for (int i = static_cast<int>(threadIdx.x); i < arguments.counting_warps * selection.experts; i += threads)
      counts[i] = 0;
    ptx::sync_block();
    for_own_picks(arguments, warp, lane, [&](int /*pick*/, int expert) {
      if (expert >= 0) atomicAdd(&counts[own + expert], 1);
    });
    ptx::sync_block();

    const int groups = lay_out(arguments, counts, of_warps, warp, lane);
    if (threadIdx.x == threads - 1) *selection.schedule = arguments.schedule.for_groups(groups, arguments.processors);

    for_own_picks(arguments, warp, lane, [&](int pick, int expert) {
      const u32 peers = peers_of(expert, selection.experts);
      const int position = expert < 0 ? -1 : counts[own + expert] + __popc(peers & ((1U << lane) - 1));
      ptx::sync_warp();
      if (expert >= 0 && peers >> lane == 1) counts[own + expert] = position + 1;
      ptx::sync_warp();
      if (pick >= 0) selection.positions[pick] = position;
      if (expert >= 0) selection.places[position] = selection.place_of(pick).packed();
    });
  }

  static RJ_FN void run(const Arguments& arguments) {
    static_assert(sort_warps == warp_size && sort_warps * sizeof(Tally) == sort_tally_bytes);
    u8* shared = ptx::shared_memory();
    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    if (arguments.counts == nullptr) {
      sort(arguments, reinterpret_cast<int*>(shared + sort_tally_bytes), reinterpret_cast<Tally*>(shared));
    } else {
      sort(arguments, arguments.counts, reinterpret_cast<Tally*>(shared));
    }
  }
};

}  // namespace rudajit::cuda
