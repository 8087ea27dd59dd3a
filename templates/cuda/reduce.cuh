// Adds up the parts of the patches that matmul_tiles split, always in the same order.
#pragma once

#include "cuda/results.cuh"

namespace rudajit::cuda {

template <class Result, bool Selected, class Epilogue, int Operands>
struct Reduce {
  using Arguments = TilesArguments;
  using Inputs = ResultInputs<Epilogue, Operands>;
  using Sums = Floats<4>;
  using Results = Values<Result, 4>;
  static constexpr int threads = helper_threads;
  static constexpr int blocks_per_sm = Operands == 0 ? 4 : 3;

  /// Block y takes one split patch, a thread four neighbouring outputs.
  static RJ_FN void run(const Arguments& arguments) {
    const MatmulOperands& operands = arguments.operands;
    const Selection& selection = arguments.selection;
    ptx::admit_next_launch();
    if constexpr (Selected) ptx::wait_for_earlier_launches();
    const Schedule schedule = Selected ? *selection.schedule : arguments.schedule;
    const int split = static_cast<int>(blockIdx.y);
    if (Selected && schedule.whole + split >= schedule.patches()) return;
    const Schedule::Patch patch = schedule.patch(schedule.whole + split);
    const Group group = group_of<Selected>(arguments, patch);
    const int index = 4 * static_cast<int>(blockIdx.x * threads + threadIdx.x);
    const int row = index / schedule.block_columns;
    const int column = patch.column_block * schedule.block_columns + index % schedule.block_columns;
    const int first = schedule.first_block(split);
    const int last = schedule.last_block(split);

    if constexpr (!Selected) ptx::wait_for_earlier_launches();
    if (row >= group.rows || column >= operands.weight.rows) return;
    const Place place = Selected ? Place::unpacked(selection.places[group.first + row]) : Place{0, group.first + row};
    const int count = lesser(4, operands.weight.rows - column);
    Inputs inputs[4];
    RJ_UNROLL
    for (int i = 0; i < 4; ++i) inputs[i] = Inputs::load(operands, place, column + lesser(i, count - 1));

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

    const Results results = Results::of([&](int i) { return inputs[i].finish(total.value[i]); });
    auto* to = place.in<Result>(operands.out, column);
    const i64 stride = operands.out.first.column_stride;
    if (count == 4 && stride == 1 && reinterpret_cast<u64>(to) % sizeof(Results) == 0) {
      *reinterpret_cast<Results*>(to) = results;
      return;
    }
    RJ_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i < count) to[i * stride] = results.stored(i);
    }
  }
};

}  // namespace rudajit::cuda
