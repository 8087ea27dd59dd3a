// Which kernel a matmul takes on a GPU, and with what shape of block.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit::cuda {

/// What becomes of the patches of a last round that would leave multiprocessors idle.
enum class Split : int {
  automatic,  ///< whichever of the others is expected to be quickest
  never,
  evenly,      ///< each into the same number of parts
  everywhere,  ///< into a share for every multiprocessor, which may straddle two patches
};

struct MatmulChoices {
  int tiles = 0;  ///< per warp of matmul_tiles; 0 picks matmul_stream
  int rows = 1;   ///< of x, per block
  int warps = 16;
  int scale_sums = 0;
  int queue_kib = 0;  ///< of weights on their way to a block
  int ring_kib = 0;   ///< of x, likewise
  Split split = Split::automatic;
  int pair_table = 0;
  bool selected = false;  ///< no choice, and so not among the values: the call is a matmul_selected

  static constexpr std::array<std::string_view, 8> names{"tiles",     "rows",     "warps", "scale_sums",
                                                         "queue_kib", "ring_kib", "split", "pair_table"};

  static MatmulChoices from(const PlanChoices& values);
  [[nodiscard]] PlanChoices values() const;
  bool operator==(const MatmulChoices&) const = default;
};

/// The type in which x and the weights are multiplied.
DType operand_type(const MatmulProblem& problem);

/// The choices for blocks of up to bit_ceil(rows) rows. These, for each power of two, are all that a default can be.
MatmulChoices usual_choices(const MatmulProblem& problem);
/// The usual choices for these rows, or for fewer where smaller blocks fill the device better.
MatmulChoices default_choices(const MatmulProblem& problem, const Capacity& capacity);
/// For a matmul_selected whose groups have up to about this many rows; 1 leaves the picks unsorted. These, for each
/// power of two up to `most_group_rows`, are all that selected_choices() can give.
MatmulChoices group_choices(const MatmulProblem& problem, int rows);
inline constexpr int most_group_rows = 256;
/// The problem's rows are the picks, of which each token has `slots`.
MatmulChoices selected_choices(const MatmulProblem& problem, int slots, const Capacity& capacity);
/// What tuning tries.
std::vector<MatmulChoices> other_choices(const MatmulProblem& problem);

}  // namespace rudajit::cuda
