// Sharing the patches of matmul_tiles out among the multiprocessors.
#pragma once

#include "cuda/arguments.hpp"
#include "runtime/ops/cuda/matmul_choices.hpp"

namespace rudajit::cuda {

struct SharedWork {
  Schedule schedule;
  int blocks;
  double microseconds;  ///< an estimate, good for comparing schedules
};

/// The patches alone, not yet shared out.
Schedule patches_of(const MatmulProblem& problem, const MatmulChoices& choices);
SharedWork share_out(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity);

}  // namespace rudajit::cuda
