// Adds up the parts of the patches that matmul_tiles split, always in the same order.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/ptx.cuh"

namespace rudajit::cuda {

template <class Result>
struct Reduce {
  using Arguments = TilesArguments;
  static constexpr int threads = helper_threads;
  static constexpr int blocks_per_sm = 4;

  struct alignas(16) Sums {
    float value[4];
  };

  struct alignas(4 * sizeof(typename Result::Storage)) Results {
    typename Result::Storage value[4];
  };

  /// Block y takes one split patch, a thread four neighbouring outputs.
  static RJ_FN void run(const Arguments& arguments) {
    const MatmulOperands& operands = arguments.operands;
    const Schedule& schedule = arguments.schedule;
    const int split = static_cast<int>(blockIdx.y);
    const Schedule::Patch patch = schedule.patch(schedule.whole + split);
    const int index = 4 * static_cast<int>(blockIdx.x * threads + threadIdx.x);
    const int row = patch.row_block * schedule.block_rows + index / schedule.block_columns;
    const int column = patch.column_block * schedule.block_columns + index % schedule.block_columns;
    const int first = schedule.first_block(split);
    const int last = schedule.last_block(split);

    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    if (index >= schedule.block_rows * schedule.block_columns || row >= operands.rows || column >= operands.weight.rows)
      return;

    constexpr int in_flight = 8;
    Sums total{};
    RJ_LOOP
    for (int block = first; block <= last; block += in_flight) {
      Sums parts[in_flight] = {};
      RJ_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        if (block + i <= last)
          parts[i] = *reinterpret_cast<const Sums*>(arguments.partials + schedule.slot_start(split, block + i) + index);
      }
      RJ_UNROLL
      for (int i = 0; i < 4 * in_flight; ++i) total.value[i % 4] += parts[i / 4].value[i % 4];
    }

    const int count = lesser(4, operands.weight.rows - column);
    Results results{};
    RJ_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i < count) results.value[i] = Result::narrow(total.value[i] + operands.bias_at(column + i));
    }
    auto* to = operands.out.template at<Result>(row, column);
    if (count == 4 && operands.out.column_stride == 1 && reinterpret_cast<u64>(to) % sizeof(Results) == 0) {
      *reinterpret_cast<Results*>(to) = results;
      return;
    }
    RJ_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i < count) to[i * operands.out.column_stride] = results.value[i];
    }
  }
};

}  // namespace rudajit::cuda
