// What is worth tuning in a matmul on the CPU. Any values within the templates' ranges give right results.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "host/arguments.hpp"
#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit::host {

struct MatmulChoices {
  static constexpr std::array<std::string_view, 3> names{"strips", "rows", "prefetch_bytes"};
  /// Throws ArgumentError for values that no kernel takes.
  static MatmulChoices from(const PlanChoices& values);
  [[nodiscard]] PlanChoices values() const { return {strips, rows, prefetch_bytes}; }
  [[nodiscard]] bool direct() const { return strips == 0; }
  bool operator==(const MatmulChoices&) const = default;

  int strips = 0;          ///< of a panel; 0 for the direct kernel
  int rows = 1;            ///< of a tile
  int prefetch_bytes = 0;  ///< how far ahead the direct kernel fetches weights
};

/// Whether both sides become bytes. Plain weights have no 8-bit form.
bool multiplies_bytes(const MatmulProblem& problem);

ByteScheme byte_scheme_of(const MatmulProblem& problem, bool decodes_once);

/// Whether activations can be multiplied as bf16: they are that, or `fast` may round them to match bf16 weights.
bool has_bf16_dot(const MatmulProblem& problem);

MatmulChoices default_choices(const MatmulProblem& problem);
std::vector<MatmulChoices> other_choices(const MatmulProblem& problem);

}  // namespace rudajit::host
