// A block's sequence, checked against the others of its call.
#pragma once

#include "common/delta_rule/call.hpp"
#include "cuda/lanes.cuh"

namespace rudajit::cuda {

/// Every warp reads all the indices, which saves a launch. Past this many, that would cost more than moving a state.
inline constexpr int most_compared_sequences = 1024;

/// Sequences that would update the same row are all bad. Whole warps call this.
RJ_FN delta_rule::Sequence checked_sequence(const delta_rule::Call& call, int index) {
  delta_rule::Sequence sequence = call.sequence(index);
  if (!call.updates_pool || call.sequences == 1 || call.sequences > most_compared_sequences) return sequence;
  int takers = 0;
#pragma unroll 4
  for (int other = static_cast<int>(threadIdx.x) % warp_size; other < call.sequences; other += warp_size) {
    takers += call.indices[other] == sequence.initial_row && other != index ? 1 : 0;
  }
  if (__any_sync(all_lanes, takers) != 0 && sequence.initial_row >= 0) sequence.kind = delta_rule::Sequence::Kind::bad;
  return sequence;
}

}  // namespace rudajit::cuda
