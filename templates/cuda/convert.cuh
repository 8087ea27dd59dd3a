// Copies activations of any type and stride to plain rows of operands, padded with zeros to whole steps.
#pragma once

#include "cuda/activations.cuh"

namespace rudajit::cuda {

template <class Operand>
struct Convert {
  using Arguments = ConvertArguments;
  static constexpr int threads = helper_threads;
  static constexpr int blocks_per_sm = 4;
  static constexpr int vector_values = 16 / sizeof(typename Operand::Storage);

  /// Block y takes a row, a thread 16 bytes of it.
  static RJ_FN void run(const Arguments& arguments) {
    const int row = static_cast<int>(blockIdx.y);
    const int column = static_cast<int>(blockIdx.x * threads + threadIdx.x) * vector_values;
    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    if (column >= arguments.to.row_stride) return;
    with_activations<Operand, 4>(arguments.operands, [&](const auto& read, int /*unroll*/) {
      *reinterpret_cast<Words<4>*>(arguments.to.at<Operand>(row, column)) = read(row, column);
    });
  }
};

}  // namespace rudajit::cuda
