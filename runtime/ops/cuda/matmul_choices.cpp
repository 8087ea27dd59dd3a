#include "runtime/ops/cuda/matmul_choices.hpp"

#include <bit>

#include "runtime/format_layout.hpp"

namespace rudajit::cuda {

MatmulChoices MatmulChoices::from(const PlanChoices& values) {
  return {values[0], values[1], values[2], values[3], values[4], values[5], static_cast<Split>(values[6])};
}

PlanChoices MatmulChoices::values() const {
  return {tiles, rows, warps, scale_sums, queue_kib, ring_kib, static_cast<int>(split)};
}

DType operand_type(const MatmulProblem& problem) {
  if (problem.target.sm < 80) return DType::float32;
  return problem.dtype == DType::float32 && problem.precision == Precision::fast ? DType::bfloat16 : problem.dtype;
}

MatmulChoices default_choices(const MatmulProblem& problem) {
  const int rows = static_cast<int>(std::bit_ceil(static_cast<u64>(problem.rows)));
  const bool floats = layout_of(problem.extent.format).family == Family::floats;
  if (operand_type(problem) == DType::float32)
    return {.rows = std::min(rows, 8), .warps = 16, .queue_kib = 72, .ring_kib = 32};
  if (rows <= 16)
    return {.rows = rows, .warps = 28, .scale_sums = !floats && rows <= 2, .queue_kib = 48, .ring_kib = 64};
  if (problem.target.sm != 90)
    return {.tiles = 2, .rows = std::min(rows, 64), .warps = 8, .queue_kib = 48, .ring_kib = 64};
  return {.tiles = 1, .rows = std::min(rows, 256), .warps = 8, .queue_kib = 24, .ring_kib = rows > 64 ? 192 : 64};
}

std::vector<MatmulChoices> other_choices(const MatmulProblem&) { return {}; }

}  // namespace rudajit::cuda
