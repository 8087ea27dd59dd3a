// One call of the gated delta rule on a device, held to the recurrence in f64.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "rudajit/delta_rule.hpp"
#include "tools/support/delta_rule.hpp"

namespace rudajit::test {

/// How the arrays lie in memory. Whatever lies between and behind their elements is NaN.
enum class Storage : std::uint8_t {
  dense,
  head_major,  ///< [B, H, T, size] with room for more tokens, and states as [V, K]
  scattered,   ///< every second element, backwards along the tokens, from an odd element on
};

/// An array of floats in a device's memory, with any strides.
class StridedArray {
 public:
  /// `order` lists the axes from the slowest in memory to the fastest. Axis 1 has three spare places, unless dense.
  StridedArray(Device device, DType dtype, const std::vector<std::int64_t>& shape, const std::vector<float>& values,
               Storage storage = Storage::dense, std::vector<int> order = {});

  /// Also checks that nothing around the elements has changed.
  [[nodiscard]] std::vector<float> read() const;

  TensorView view;

 private:
  Device device_;
  Buffer memory_;
  std::int64_t size_ = 1;
  std::vector<std::int64_t> places_;
};

struct DeltaResults {
  std::vector<float> out;
  std::vector<float> state;  ///< the pool, where that is updated
  std::vector<float> initial_state;
  std::string error;  ///< of an IndexError
};

struct DeltaCase {
  DeltaCase(const support::DeltaShape& shape, DType dtype, bool normalize_qk = false, std::uint64_t seed = 1);

  /// Gives it seeded initial states: by default one for each sequence.
  DeltaCase& with_states(std::optional<std::int64_t> rows = {});
  [[nodiscard]] std::int64_t sequences() const;

  /// Outputs and states that the call does not write stay at `unwritten`.
  [[nodiscard]] DeltaResults run(Device device) const;
  /// Checks the output and the states of each sequence that is not skipped or `left_out`.
  void check(const DeltaResults& results, const std::vector<std::int64_t>& left_out = {}) const;
  /// On each of the devices under test.
  void check() const;

  static constexpr float unwritten = 7;

  support::DeltaInputs inputs;
  double bound;
  std::vector<float> initial_state{};  ///< empty for zeros
  std::optional<std::vector<std::int64_t>> cu_seqlens{};
  std::optional<std::vector<std::int64_t>> state_indices{};
  std::optional<std::vector<std::int64_t>> states_after{};
  std::optional<int> chunk{};
  Storage storage = Storage::dense;
  DType index_type = DType::int32;
  DType g_type = DType::float32;
  bool in_place = false;  ///< out is v, and state is initial_state
  std::int32_t* status = nullptr;
};

}  // namespace rudajit::test
