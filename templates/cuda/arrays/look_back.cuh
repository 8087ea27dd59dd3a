// One pass over memory for work in which a tile needs the sum of all tiles before it: Merrill and Garland's decoupled
// look-back. Tiles come from a ticket counter, so a block waits only for blocks that have started, whatever their
// order.
#pragma once

#include "common/arrays/arguments.hpp"
#include "cuda/arrays/words.cuh"
#include "cuda/lanes.cuh"

namespace rudajit::cuda {

/// Zeroes a look-back's scratch.
struct Clear {
  using Arguments = arrays::ClearArguments;
  static constexpr int threads = arrays::block_threads;
  static constexpr int blocks_per_sm = 4;

  static RJ_FN void run(const Arguments& arguments) {
    ptx::admit_next_launch();
    if (const i64 i = i64{blockIdx.x} * threads + threadIdx.x; i < arguments.count) arguments.words[i] = 0;
  }
};

/// The block's tile. All its threads call this. With no chain, the tiles do not depend on each other.
RJ_FN u32 take_tile(u64* chain, u32& shared_slot) {
  if (chain == nullptr) return blockIdx.x;
  ptx::wait_for_earlier_launches();
  if (threadIdx.x == 0) shared_slot = atomicAdd(reinterpret_cast<u32*>(chain), 1U);
  ptx::sync_block();
  return shared_slot;
}

/// For all lanes of one warp. Each word holds a piece of a state and its kind, so no fence is needed.
/// Unless `Exact`, the order of a sum changes its bits. Totals are then folded one by one onto the nearest prefix,
/// which gives what folding them all from the left would, whichever prefix that happens to be.
template <class State, bool Exact>
class LookBack {
 public:
  RJ_FN LookBack(u64* chain, u32 tile)
      : own_(chain + arrays::ticket_words + u64{tile} * words), tile_(tile), lane_(threadIdx.x % warp_size) {}

  /// The sum up to the end of this tile.
  RJ_FN void publish_prefix(const State& state) const { publish(state, prefix); }

  /// Returns the sum of the tiles before this one, which is not the first. If later tiles need that sum too, it
  /// publishes this tile's total before, and its prefix after.
  template <class Combine>
  RJ_FN State exchange(const State& own, bool passes_on, const Combine& combine) const {
    if (passes_on) publish(own, total);
    const State earlier = before(combine);
    if (passes_on) publish(combine(earlier, own), prefix);
    return earlier;
  }

 private:
  enum Kind : u32 { nothing, total, prefix };
  static constexpr int words = Pieces<State>::count;
  /// At the speed of memory, more tiles than a warp has lanes end while one read of the window is under way.
  static constexpr int depth = words <= 2 ? 4 : 2;
  static constexpr unsigned pause_nanoseconds = 100;

  template <class Combine>
  RJ_FN State before(const Combine& combine) const {
    State states[depth];
    const int nearest = await_window(states);
    State sum{};
    RJ_UNROLL
    for (int row = 0; row < depth; ++row) {
      const int first = nearest - row * warp_size;
      if (first >= warp_size) continue;
      if constexpr (Exact) {
        const State part = from_lane(warp_scan(states[row], lane_ - greater(first, 0), combine), warp_size - 1);
        sum = first >= 0 ? part : combine(sum, part);
      } else {
        if (first >= 0) sum = from_lane(states[row], first);
#pragma unroll 4
        for (int lane = greater(first + 1, 0); lane < warp_size; ++lane) {
          sum = combine(sum, from_lane(states[row], lane));
        }
      }
    }
    return sum;
  }

  RJ_FN void publish(const State& state, Kind kind) const {
    if (lane_ != 0) return;
    const Pieces<State> pieces(state);
    RJ_UNROLL
    for (int i = 0; i < words; ++i) own_[i] = u64{kind} << 32 | pieces.piece[i];
  }

  /// Reads the tiles before this one, until one has its prefix and all after that their totals. Returns that one.
  RJ_FN int await_window(State (&states)[depth]) const {
    u64 seen[depth][words] = {};
    for (int nearest = -1;; __nanosleep(pause_nanoseconds)) {
      RJ_UNROLL
      for (int row = 0; row < depth; ++row) {
        const int place = row * warp_size + lane_;
        const int back = depth * warp_size - place;
        if (place <= nearest || static_cast<u32>(back) > tile_) continue;
        RJ_UNROLL
        for (int i = 0; i < words; ++i) seen[row][i] = own_[i - back * words];
      }
      int gap = -1;
      RJ_UNROLL
      for (int row = 0; row < depth; ++row) {
        // Words of two kinds are a state that is being replaced.
        u32 kind = seen[row][0] >> 32;
        Pieces<State> pieces;
        RJ_UNROLL
        for (int i = 0; i < words; ++i) {
          kind &= seen[row][i] >> 32;
          pieces.piece[i] = static_cast<u32>(seen[row][i]);
        }
        states[row] = pieces.value();
        const int last = row * warp_size + warp_size - 1;
        if (const u32 lanes = __ballot_sync(all_lanes, kind == prefix); lanes != 0) nearest = last - __clz(lanes);
        if (const u32 lanes = __ballot_sync(all_lanes, kind == nothing); lanes != 0) gap = last - __clz(lanes);
      }
      if (nearest > gap) return nearest;
    }
  }

  volatile u64* own_;
  u32 tile_;
  int lane_;
};

}  // namespace rudajit::cuda
