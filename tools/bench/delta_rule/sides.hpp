// One workload of the gated delta rule, and the ways to run it.
#pragma once

#include <vector>

#include "tools/bench/ggml_peer.hpp"
#include "tools/support/delta_rule.hpp"

namespace rudajit::bench {

struct DeltaWork {
  /// Calls take turns on `layers` sets of states.
  DeltaWork(const support::DeltaShape& shape, DType dtype, int layers, Hardware hardware);

  /// Of the last head of the last sequence, from its rows of the output and its state.
  [[nodiscard]] double error(const std::vector<float>& out, const std::vector<float>& state) const;
  /// Where those begin, in elements.
  [[nodiscard]] std::int64_t first_checked_output() const;
  [[nodiscard]] std::int64_t first_checked_state() const { return state_values() - inputs.shape.state_size(); }
  [[nodiscard]] std::int64_t state_values() const {
    return inputs.shape.batch * inputs.shape.value_heads * inputs.shape.state_size();
  }

  support::DeltaInputs inputs;  ///< as ggml takes them: tiled heads, and keys of length 1
  std::vector<float> initial_state;
  int layers;
  int calls;  ///< that are timed together
  std::vector<double> expected_out;
  std::vector<double> expected_state;
};

struct DeltaChoices {
  bool in_place = false;  ///< through state_indices; ggml always writes new states
  std::optional<int> chunk{};
};

Contender our_side(const Device& device, const DeltaWork& work, const DeltaChoices& choices);
/// All threads copy as many bytes as the states take, which the caches may hold. A call is one byte read or written.
Contender state_copier(const Device& cpu, const DeltaWork& work);
/// In f32, with K equal to V.
Contender ggml_side(const GgmlPeer& peer, const DeltaWork& work, Hardware hardware);

}  // namespace rudajit::bench
