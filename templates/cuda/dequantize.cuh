// Steps to plain values. A warp decodes one step at a time.
#pragma once

#include "cuda/plain_values.cuh"

namespace rudajit::cuda {

template <class Format, class Result>
struct Dequantize {
  using Arguments = DequantizeArguments;
  using Plain = PlainValues<Format, Result>;
  static constexpr int threads = Plain::threads;
  static constexpr int blocks_per_sm = 3;

  static RJ_FN void run(const Arguments& arguments) {
    const PackedMatrix& weight = arguments.weight;
    const Plain plain;
    plain.start();
    RJ_LOOP
    for (i64 index = i64{blockIdx.x} * step_kernel_warps + plain.warp; index < i64{weight.tiles()} * weight.steps();
         index += i64{gridDim.x} * step_kernel_warps) {
      const int first_row = static_cast<int>(index / weight.steps()) * tile_rows;
      const int column = static_cast<int>(index % weight.steps()) * step_columns;
      Decoder<Format> step;
      step.load(weight.data + index * step.layout.bytes, plain.lane);
      static_for<2>([&](auto half) {
        plain.template decode<half>(step);
        plain.store({arguments.out, 0}, weight.width, [&](int run) {
          const int row = first_row + 2 * run + half;
          return
              typename Plain::Run{arguments.out.at<Result>(row, column), row < weight.rows ? weight.width - column : 0};
        });
      });
    }
  }
};

}  // namespace rudajit::cuda
