// Chosen rows to plain values. Only four lanes' records of a step hold a given row, so a warp takes those of eight
// steps.
#pragma once

#include "common/epilogue.hpp"
#include "cuda/plain_values.cuh"

namespace rudajit::cuda {

template <class Format, class Result>
struct Gather {
  using Arguments = GatherArguments;
  using Plain = PlainValues<Format, Result>;
  static constexpr int threads = Plain::threads;
  static constexpr int blocks_per_sm = 3;

  static RJ_FN void run(const Arguments& arguments) {
    const PackedMatrix& weight = arguments.weight;
    const u32 parts = divide_up(weight.steps(), step_runs);
    const Plain plain;
    plain.start();
    RJ_LOOP
    for (u32 task = blockIdx.x * step_kernel_warps + plain.warp; task < arguments.tasks;
         task += gridDim.x * step_kernel_warps) {
      const int first_step = static_cast<int>(task % parts) * step_runs;
      const Place place{static_cast<int>(task / parts / arguments.rows),
                        static_cast<int>(task / parts % arguments.rows)};
      const auto run_at = [&](int run) {
        const int column = (first_step + run) * step_columns;
        return typename Plain::Run{place.in<Result>(arguments.out, column), weight.width - column};
      };
      const int row = arguments.indices.at(place.token, place.slot, weight.rows);
      if (row < 0) {
        if (first_step == 0 && plain.lane == 0) arguments.status.set();
        RJ_LOOP
        for (int i = plain.lane; i < step_runs * Plain::run_vectors; i += warp_size) {
          plain.runs[i] = Vector<Result>::of([](int /*i*/) { return not_a_number(); });
        }
      } else {
        const i64 index =
            i64{row / tile_rows} * weight.steps() + lesser(first_step + plain.lane / 4, weight.steps() - 1);
        Decoder<Format> step;
        step.load(weight.data + index * step.layout.bytes, row % tile_rows / 2 * 4 + plain.lane % 4);
        row % 2 == 0 ? plain.template decode<0>(step) : plain.template decode<1>(step);
      }
      plain.store(arguments.out, weight.width, run_at);
    }
  }
};

}  // namespace rudajit::cuda
