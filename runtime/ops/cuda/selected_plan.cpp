#include "runtime/ops/cuda/selected_plan.hpp"

#include <algorithm>

#include "runtime/ops/cuda/schedule.hpp"
#include "runtime/ops/cuda/templates.hpp"

namespace rudajit::cuda {
namespace {

/// Little enough to lie beside the block of a matmul that is still running.
constexpr i64 most_shared_counts = 8192;
constexpr std::size_t table_alignment = 256;

}  // namespace

Grouping::Grouping(const MatmulProblem& problem, const MatmulChoices& choices)
    : sorted(choices.rows > 1),
      likely_groups(static_cast<int>(problem.rows)),
      most_groups(likely_groups),
      most_positions(likely_groups) {
  if (!sorted) return;
  const int picks = static_cast<int>(problem.rows);
  const int in_use = static_cast<int>(std::min(problem.extent.count, problem.rows));
  most_groups = (picks + in_use * (choices.rows - 1)) / choices.rows;
  likely_groups = std::max(divide_up(picks, choices.rows), in_use - in_use / 8);
  most_positions = (picks + in_use * (group_alignment - 1)) / group_alignment * group_alignment;
}

void SortPlan::place_tables(u8* scratch) {
  if (scratch_bytes == 0) return;
  Selection& selection = arguments.selection;
  selection.schedule = reinterpret_cast<Schedule*>(scratch);
  selection.groups = reinterpret_cast<Group*>(scratch + table_starts[0]);
  selection.positions = reinterpret_cast<int*>(scratch + table_starts[1]);
  selection.places = reinterpret_cast<u32*>(scratch + table_starts[2]);
  if (table_starts[3] != scratch_bytes) arguments.counts = reinterpret_cast<int*>(scratch + table_starts[3]);
}

SortPlan plan_sort(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity) {
  const Grouping grouping(problem, choices);
  const int picks = static_cast<int>(problem.rows);
  const i64 experts = problem.extent.count;
  const int most_warps = static_cast<int>(std::clamp<i64>(most_shared_counts / experts, 1, sort_warps));
  const int warp_picks = round_up(divide_up(picks, most_warps), warp_size);
  const int counting_warps = divide_up(picks, warp_picks);
  const std::size_t count_bytes = counting_warps * experts * sizeof(int);
  const bool counts_fit = experts <= most_shared_counts;

  SortPlan plan{.launch = {.variant = {templates().sort, problem.target, {}},
                           .grid = {grouping.sorted ? 1U : 0U, 1, 1},
                           .threads = sort_warps * warp_size,
                           .shared_bytes = sort_tally_bytes + static_cast<int>(counts_fit ? count_bytes : 0),
                           .overlaps = true},
                .arguments = {.selection = {},
                              .schedule = patches_of(problem, choices),
                              .processors = capacity.processors,
                              .picks = picks,
                              .counting_warps = counting_warps,
                              .warp_picks = warp_picks,
                              .counts = nullptr},
                .scratch_bytes = 0};
  if (!grouping.sorted) return plan;
  const auto add_table = [&](std::size_t bytes) { return plan.scratch_bytes += round_up(bytes, table_alignment); };
  plan.table_starts = {add_table(sizeof(Schedule)), add_table(grouping.most_groups * sizeof(Group)),
                       add_table(picks * sizeof(int)), add_table(grouping.most_positions * sizeof(u32))};
  add_table(counts_fit ? 0 : count_bytes);
  return plan;
}

}  // namespace rudajit::cuda
