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
  int scale_sums = 0;
  int queue_kib = 0;  ///< of weights on their way to a block
  int ring_kib = 0;   ///< of x, likewise
  Split split = Split::automatic;

  static constexpr std::array<std::string_view, 7> names{"tiles",     "rows",     "warps", "scale_sums",
                                                         "queue_kib", "ring_kib", "split"};

  static MatmulChoices from(const PlanChoices& values);
  [[nodiscard]] PlanChoices values() const;
};

/// The type in which x and the weights are multiplied.
DType operand_type(const MatmulProblem& problem);

MatmulChoices default_choices(const MatmulProblem& problem);
std::vector<MatmulChoices> other_choices(const MatmulProblem& problem);

}  // namespace rudajit::cuda
