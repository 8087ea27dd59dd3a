// How the picks of a matmul_selected fall into groups, and the sort that puts them there. Its problem's rows are the
// picks.
#pragma once

#include "cuda/arguments.hpp"
#include "runtime/ops/cuda/matmul_choices.hpp"

namespace rudajit::cuda {

/// What the host knows of the groups, whatever the indices are.
struct Grouping {
  Grouping(const MatmulProblem& problem, const MatmulChoices& choices);

  bool sorted;
  int likely_groups;
  int most_groups;
  int most_positions;
};

/// Its grid is empty where the picks need no sort.
struct SortPlan {
  Launch launch;
  SortArguments arguments;
  std::size_t scratch_bytes;

  /// Points the arguments' tables into that much scratch.
  void place_tables(u8* scratch);

  std::array<std::size_t, 4> table_starts{};  ///< of the groups, positions, places and counts; the schedule comes first
};

SortPlan plan_sort(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity);

}  // namespace rudajit::cuda
