// Seeded inputs for the gated delta rule, and its recurrence in f64.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "rudajit/tensor.hpp"

namespace rudajit::support {

struct DeltaShape {
  std::int64_t batch = 1;
  std::int64_t tokens = 1;
  std::int64_t key_heads = 1;
  std::int64_t value_heads = 1;
  std::int64_t key_size = 1;
  std::int64_t value_size = 1;

  [[nodiscard]] std::int64_t state_size() const { return key_size * value_size; }
};

/// Contiguous arrays in flash-linear-attention's layout, and what is asked of them.
struct DeltaInputs {
  /// Values that `dtype` holds exactly. Keys have length 1 unless they are to be normalised.
  DeltaInputs(const DeltaShape& shape, DType dtype, bool normalize_qk, std::uint64_t seed);

  /// Takes one head's state through tokens `first` to `end`, counted over the whole batch. Returns their outputs.
  std::vector<double> recur(std::int64_t head, std::int64_t first, std::int64_t end, std::span<double> state) const;

  DeltaShape shape;
  DType dtype;
  bool normalize_qk;
  bool tiled = false;
  std::optional<float> scale{};
  std::vector<float> q;
  std::vector<float> k;
  std::vector<float> v;
  std::vector<float> g;
  std::vector<float> beta;
};

/// On the relative L2 error of outputs and of states.
inline double delta_error_bound(DType dtype) { return dtype == DType::float32 ? 1e-4 : 1e-2; }

}  // namespace rudajit::support
