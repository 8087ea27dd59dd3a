// Copies activations of any type and stride to plain rows of operands, padded with zeros to whole steps.
// Where `Selected`, each pick's row goes to its position.
#pragma once

#include "cuda/activations.cuh"
#include "cuda/results.cuh"

namespace rudajit::cuda {

template <class Operand, bool Selected>
struct Convert {
  using Arguments = ConvertArguments;
  static constexpr int threads = helper_threads;
  static constexpr int blocks_per_sm = 4;

  /// Block y takes a row, a thread 16 bytes of it.
  static RJ_FN void run(const Arguments& arguments) {
    const MatmulOperands& operands = arguments.operands;
    const Selection& selection = arguments.selection;
    const int row = static_cast<int>(blockIdx.y);
    const int thread = static_cast<int>(blockIdx.x * threads + threadIdx.x);
    const int column = thread * vector_values<Operand>;
    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    const Place place = Selected ? selection.place_of(row) : Place{};
    const int position = Selected && selection.positions != nullptr ? selection.positions[row] : row;
    if (Selected && position < 0) {
      report_bad_pick(operands, selection, place, thread, static_cast<int>(gridDim.x) * threads);
    } else if (column < arguments.to.row_stride) {
      const Activations x = Selected ? activations_of(operands, selection, place) : operands.activations();
      with_activations<Operand, 4>(x, [&](const auto& read, int /*unroll*/) {
        *reinterpret_cast<Words<4>*>(arguments.to.at<Operand>(position, column)) = read(Selected ? 0 : row, column);
      });
    }
  }
};

}  // namespace rudajit::cuda
