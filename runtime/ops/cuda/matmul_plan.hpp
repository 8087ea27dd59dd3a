// A matmul's launches on a GPU, as pure functions of the problem and the choices.
#pragma once

#include "cuda/arguments.hpp"
#include "runtime/ops/cuda/matmul_choices.hpp"

namespace rudajit::cuda {

/// In both plans the arguments lack only their pointers.
struct StreamPlan {
  Launch convert;  ///< its grid is empty where x is plain, or fits in shared memory at once
  Launch multiply;
  StreamArguments arguments;
  Matrix converted;
  std::size_t converted_bytes;
};

struct TilesPlan {
  Launch arrange;
  Launch multiply;
  Launch reduce;  ///< its grid is empty where no patch is split
  TilesArguments arguments;
  std::size_t arranged_bytes;
  std::size_t partial_bytes;
};

StreamPlan plan_stream(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity,
                       bool x_is_plain);
TilesPlan plan_tiles(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity);

}  // namespace rudajit::cuda
