// What the delta rule's CPU kernels and their plan agree on: tasks and scratch.
#pragma once

#include "common/delta_rule/call.hpp"

namespace rudajit::host {

/// A panel is as many columns of a state as a tile has. Columns never meet, so any split gives the same bits.
struct DeltaChunksArguments {
  delta_rule::Call call;
  int heads_per_task;   ///< of one key head's group
  int panels_per_task;  ///< of each of those
};

/// Sizes in floats.
struct DeltaChunksLayout {
  int key_size;
  int chunk;
  int tile_rows;
  int tile_vectors;
  int lanes;

  [[nodiscard]] constexpr int panel_width() const { return tile_vectors * lanes; }
  [[nodiscard]] constexpr int panel_rows() const { return round_up(key_size, tile_rows); }
  [[nodiscard]] constexpr int panel() const { return panel_rows() * panel_width(); }
  [[nodiscard]] constexpr int key_width() const { return round_up(panel_rows(), lanes); }
  /// The chunk's tokens, in whole tiles and whole vectors.
  [[nodiscard]] constexpr int span() const { return round_up(round_up(chunk, tile_rows), lanes); }

  /// What comes before the task's panels.
  [[nodiscard]] constexpr int workspace() const {
    return span() * (3 * key_width() + 5 * span() + 2 * panel_width() + 2) + panel();
  }
};

struct DeltaStepsArguments {
  delta_rule::Call call;
  int tasks_each;        ///< that a worker takes in a row
  bool bypasses_caches;  ///< with new states, so that memory is not read only to be overwritten
  int tasks_per_claim = 1;
};

/// The floats of scratch that the recurrent kernel takes: one state.
constexpr int delta_steps_scratch(int key_size, int value_size, int lanes) {
  return key_size * round_up(value_size, lanes);
}

}  // namespace rudajit::host
