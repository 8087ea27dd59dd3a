// Which kernel a matmul takes on a GPU, and with what shape of block.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit::cuda {

enum class Split : int { automatic, never, evenly, everywhere };

struct MatmulChoices {
  int tiles = 0;  ///< per warp of matmul_tiles; 0 picks matmul_stream
  int rows = 1;   ///< of x, per block
  int warps = 16;
  int blocks_per_sm = 1;  ///< that fit; room to spare lets the next launch start early
  int grid_per_sm = 1;    ///< that one launch takes
  int scale_sums = 0;
  int prefetch_kib = 64;  ///< that a block asks L2 for, ahead of its loads
  int stages = 0;
  Split split = Split::automatic;

  static constexpr std::array<std::string_view, 9> names{
      "tiles", "rows", "warps", "blocks_per_sm", "grid_per_sm", "scale_sums", "prefetch_kib", "stages", "split"};

  static MatmulChoices from(const PlanChoices& values);
  [[nodiscard]] PlanChoices values() const;
};

/// The type in which x and the weights are multiplied.
DType operand_type(const MatmulProblem& problem);

MatmulChoices default_choices(const MatmulProblem& problem);
std::vector<MatmulChoices> other_choices(const MatmulProblem& problem);

}  // namespace rudajit::cuda
