#include "runtime/ops/host/matmul_choices.hpp"

#include <fmt/format.h>

#include "rudajit/error.hpp"
#include "runtime/format_layout.hpp"
#include "runtime/ops/host/geometry.hpp"

namespace rudajit::host {
namespace {

// What one core reads, at 45 GB/s, while it waits for memory.
constexpr int default_prefetch_bytes = 6144;
constexpr int most_prefetch_bytes = 65536;

MatmulChoices direct(i64 rows, int prefetch_bytes) {
  return {.rows = static_cast<int>(rows == 1 ? 1 : round_up(rows, 2)), .prefetch_bytes = prefetch_bytes};
}

/// Tiles whose sums fit the registers, the default first. Few rows to a tile waste little on a call's last one.
std::array<MatmulChoices, 3> panels(const MatmulProblem& problem) {
  const bool has_16_registers = problem.target.cpu == CpuLevel::x86_64 || problem.target.cpu == CpuLevel::x86_64_v3;
  if (multiplies_bytes(problem) && vector_bytes_of(problem.target) > 16 && byte_scheme_of(problem, true).is_signed()) {
    // Each weight comes with its sign, in a register of its own.
    return {{{1, 6}, {1, 5}, has_16_registers ? MatmulChoices{1, 8} : MatmulChoices{2, 4}}};
  }
  // A tile of bytes keeps two sums for each output.
  if (has_16_registers && multiplies_bytes(problem)) return {{{2, 4}, {3, 3}, {2, 3}}};
  if (has_16_registers) return {{{2, 6}, {2, 5}, {2, 4}}};
  if (multiplies_bytes(problem)) return {{{3, 4}, {2, 6}, {4, 3}}};
  // The bf16 dot product takes longer, and so more sums to hide it.
  if (has_bf16_dot(problem)) return {{{2, 8}, {3, 8}, {4, 6}}};
  // Three strips of f32 fill the first cache, which plain weights also need for the wide chunks on their way.
  const Layout& layout = layout_of(problem.extent.format);
  if (layout.family == Family::floats && layout.encoding != Encoding::bf16 && problem.precision == Precision::exact) {
    return {{{2, 6}, {3, 4}, {3, 8}}};
  }
  return {{{3, 4}, {2, 6}, {3, 8}}};
}

}  // namespace

MatmulChoices MatmulChoices::from(const PlanChoices& values) {
  const MatmulChoices choices{values[0], values[1], values[2]};
  if (choices.prefetch_bytes < 0 || choices.prefetch_bytes > most_prefetch_bytes) {
    throw ArgumentError(
        fmt::format("prefetch_bytes is {}; it must be from 0 to {}", choices.prefetch_bytes, most_prefetch_bytes));
  }
  return choices;
}

bool multiplies_bytes(const MatmulProblem& problem) {
  return problem.precision == Precision::fast && layout_of(problem.extent.format).family != Family::floats;
}

ByteScheme byte_scheme_of(const MatmulProblem& problem, bool decodes_once) {
  const Format format = problem.extent.format;
  return {layout_of(format), level_range_of(format), byte_product_of(problem.target), decodes_once};
}

bool has_bf16_dot(const MatmulProblem& problem) {
  const bool rounds =
      problem.precision == Precision::fast && layout_of(problem.extent.format).encoding == Encoding::bf16;
  return (problem.dtype == DType::bfloat16 || rounds) && problem.target.cpu == CpuLevel::x86_64_v4_bf16;
}

MatmulChoices default_choices(const MatmulProblem& problem) {
  if (problem.rows <= most_direct_rows) return direct(problem.rows, default_prefetch_bytes);
  return panels(problem).front();
}

std::vector<MatmulChoices> other_choices(const MatmulProblem& problem) {
  std::vector<MatmulChoices> choices;
  if (problem.rows <= 2 * most_direct_rows) {
    const i64 rows = std::min<i64>(problem.rows, most_direct_rows);
    for (const int bytes : {2048, 4096, default_prefetch_bytes, 8192}) choices.push_back(direct(rows, bytes));
  }
  if (problem.rows >= most_direct_rows) {
    for (const MatmulChoices& panel : panels(problem)) choices.push_back(panel);
  }
  std::erase(choices, default_choices(problem));
  return choices;
}

}  // namespace rudajit::host
