// Which kernels a call of the delta rule launches. Calls and `warm` both ask here.
#pragma once

#include <optional>
#include <vector>

#include "codegen/variant.hpp"
#include "common/delta_rule/call.hpp"
#include "rudajit/tensor.hpp"

namespace rudajit::delta_rule {

struct Problem {
  DType dtype = DType::float32;
  int key_size = 0;
  int value_size = 0;
  int chunk = 0;  ///< 0 for the default
  i64 sequences = 1;
  i64 tokens = 1;  ///< of each sequence, or of all packed ones
  i64 value_heads = 1;
  bool packed = false;
  bool pooled = false;
};

/// It has `steps`, `chunks` or both.
struct Plan {
  std::optional<Variant> steps{};
  std::optional<Variant> solve{};  ///< goes before a GPU's `chunks`
  std::optional<Variant> chunks{};
  int chunked_from = max_tokens + 1;
  int steps_chunk = 0;  ///< on a GPU
  int chunk = 0;
  int tile_rows = 0;     ///< on a CPU
  int tile_vectors = 0;  ///< on a CPU
  int warps = 0;         ///< on a GPU
  int stages = 0;        ///< on a GPU

  [[nodiscard]] const Variant& main_variant() const {
    return chunks ? *chunks : *steps;  // NOLINT(bugprone-unchecked-optional-access)
  }
};

/// Only the recurrent kernel deals with skipped and bad sequences.
inline bool needs_steps(const Problem& problem, const Plan& plan) {
  return !plan.chunks || problem.packed || problem.pooled;
}

Plan plan(const Problem& problem, const Target& target);

std::vector<const KernelTemplate*> templates();

}  // namespace rudajit::delta_rule
