#include "runtime/ops/cuda/matmul_choices.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/format_layout.hpp"
#include "runtime/ops/cuda/schedule.hpp"

namespace rudajit::cuda {
namespace {

/// The most rows of matmul_stream, and the fewest of matmul_tiles.
constexpr int border_rows = 16;

/// Sorting costs three more launches, in which an H100 reads about twice this much. Real routing is less even than
/// the estimate of repeated picks assumes.
constexpr double sort_cost_bytes = 6e6;

bool has_scales(const MatmulProblem& problem) { return layout_of(problem.extent.format).family != Family::floats; }

/// The table is never the longer way, but it must leave room for x.
bool takes_pair_table(const MatmulProblem& problem) {
  return StepLayout(layout_of(problem.extent.format)).pair_table_bytes != 0 &&
         operand_type(problem) != DType::float32 && max_shared_bytes(problem.target) > 128 * 1024;
}

/// Fewer warps have more registers each, which f32 sums and plain floats need.
MatmulChoices stream_choices(const MatmulProblem& problem, int rows) {
  if (operand_type(problem) == DType::float32 && rows >= 8 && has_quick_tf32(problem.target.sm)) {
    return {.rows = std::min(rows, border_rows), .warps = 12, .queue_kib = 16, .ring_kib = 64};
  }
  if (operand_type(problem) == DType::float32) {
    const int most_rows_of_many_warps = problem.target.sm / 10 == 8 ? 1 : 3;
    const int warps = rows >= 8 || !has_scales(problem) ? 8 : rows > most_rows_of_many_warps ? 12 : 16;
    return {.rows = std::min(rows, 8), .warps = warps, .queue_kib = 32, .ring_kib = 64};
  }
  const bool many_warps = problem.target.sm == 90 && has_scales(problem);
  const int few_warps = layout_of(problem.extent.format).code_bits == 32 ? 12 : 16;
  return {.rows = rows,
          .warps = many_warps ? 28 : few_warps,
          .scale_sums = has_scales(problem) && rows <= 2 ? 1 : 0,
          .queue_kib = many_warps ? 16 : 32,
          .ring_kib = 128,
          .pair_table = takes_pair_table(problem) ? 1 : 0};
}

MatmulChoices tiles_choices(const MatmulProblem& problem, int rows) {
  // mma reads x from shared memory for each warp, so a warp takes two tiles. With the copying warp, seven make two
  // for each of a multiprocessor's four register files, and a third would leave them too few registers.
  if (problem.target.sm != 90) {
    return {.tiles = 2, .rows = std::min(rows, 64), .warps = 7, .queue_kib = 24, .ring_kib = 48};
  }
  return {.tiles = 1,
          .rows = std::min(rows, 256),
          .warps = 8,
          .queue_kib = 24,
          .ring_kib = rows > 128  ? 192
                      : rows > 64 ? 128
                                  : 64,
          .pair_table = takes_pair_table(problem) && rows <= 128 ? 1 : 0};
}

void add_stream_choices(const MatmulProblem& problem, std::vector<MatmulChoices>& all) {
  MatmulChoices choices = stream_choices(problem, static_cast<int>(problem.rows));
  const bool can_scale_sums = has_scales(problem) && operand_type(problem) != DType::float32 && choices.rows <= 4;
  for (choices.scale_sums = 0; choices.scale_sums <= (can_scale_sums ? 1 : 0); ++choices.scale_sums) {
    for (const int warps : {16, problem.target.sm == 90 ? 28 : 12}) {
      for (const int queue_kib : {16, 48, 96}) {
        choices.warps = warps;
        choices.queue_kib = queue_kib;
        all.push_back(choices);
      }
    }
  }
  if (choices.pair_table != 0) {
    all.push_back(stream_choices(problem, choices.rows));
    all.back().pair_table = 0;
  }
}

void add_tiles_choices(const MatmulProblem& problem, std::vector<MatmulChoices>& all) {
  const int most_rows = tiles_choices(problem, static_cast<int>(problem.rows)).rows;
  for (int rows = most_rows; rows >= std::max(most_rows / 2, border_rows); rows /= 2) {
    MatmulChoices choices = tiles_choices(problem, rows);
    for (const int warps : {choices.warps, rows == 256 || choices.tiles == 2 ? 4 : 12}) {
      for (const Split split : {Split::never, Split::evenly, Split::everywhere}) {
        choices.warps = warps;
        choices.split = split;
        all.push_back(choices);
      }
    }
    choices = tiles_choices(problem, rows);
    choices.queue_kib *= 2;
    all.push_back(choices);
  }
}

}  // namespace

MatmulChoices MatmulChoices::from(const PlanChoices& values) {
  return {values[0], values[1], values[2], values[3], values[4], values[5], static_cast<Split>(values[6]), values[7]};
}

PlanChoices MatmulChoices::values() const {
  return {tiles, rows, warps, scale_sums, queue_kib, ring_kib, static_cast<int>(split), pair_table};
}

DType operand_type(const MatmulProblem& problem) {
  if (problem.target.sm < 80) return DType::float32;
  return problem.dtype == DType::float32 && problem.precision == Precision::fast ? DType::bfloat16 : problem.dtype;
}

MatmulChoices usual_choices(const MatmulProblem& problem) {
  const int rows = static_cast<int>(std::bit_ceil(static_cast<u64>(problem.rows)));
  const bool streams = rows <= border_rows || operand_type(problem) == DType::float32;
  return streams ? stream_choices(problem, rows) : tiles_choices(problem, rows);
}

MatmulChoices default_choices(const MatmulProblem& problem, const Capacity& capacity) {
  MatmulChoices best = usual_choices(problem);
  if (best.tiles == 0) return best;
  double best_time = share_out(problem, best, capacity).microseconds;
  MatmulProblem fewer = problem;
  for (fewer.rows = best.rows / 2; fewer.rows > border_rows; fewer.rows /= 2) {
    const MatmulChoices smaller = usual_choices(fewer);
    const double time = share_out(problem, smaller, capacity).microseconds;
    if (time < best_time) std::tie(best, best_time) = std::pair(smaller, time);
  }
  return best;
}

MatmulChoices group_choices(const MatmulProblem& problem, int rows) {
  const bool halves = operand_type(problem) != DType::float32;
  MatmulChoices choices = rows > 1 && halves ? tiles_choices(problem, std::max(rows, border_rows))
                                             : stream_choices(problem, rows == 2 ? 4 : rows);
  choices.selected = true;
  return choices;
}

MatmulChoices selected_choices(const MatmulProblem& problem, int slots, const Capacity& capacity) {
  const WeightExtent& extent = problem.extent;
  const double per_expert = static_cast<double>(problem.rows) / static_cast<double>(extent.count);
  const double repeats = per_expert * static_cast<double>(problem.rows - slots) / 2;
  const bool sorts = problem.rows > std::max(capacity.processors, slots) ||
                     repeats * static_cast<double>(extent.rows * extent.file_row_bytes()) > sort_cost_bytes;
  // One group then holds all the picks of nearly every expert, were they drawn at random.
  const double rows = std::clamp<double>(per_expert + 2 * std::sqrt(per_expert), 2, most_group_rows);
  return group_choices(problem, sorts ? static_cast<int>(std::bit_ceil(static_cast<u32>(rows))) : 1);
}

std::vector<MatmulChoices> other_choices(const MatmulProblem& problem) {
  const int rows = static_cast<int>(problem.rows);
  const bool halves = operand_type(problem) != DType::float32;
  std::vector<MatmulChoices> all;
  if (rows <= border_rows || !halves) add_stream_choices(problem, all);
  if (rows >= border_rows && halves) add_tiles_choices(problem, all);
  return all;
}

}  // namespace rudajit::cuda
