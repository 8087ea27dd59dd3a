// Steps to plain values. A warp decodes one step.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/decode.cuh"

namespace rudajit::cuda {

template <class Format, class Result>
struct Dequantize {
  using Arguments = DequantizeArguments;
  using Stored = typename Result::Storage;
  static constexpr int threads = step_kernel_warps * warp_size;
  static constexpr int blocks_per_sm = 2;

  struct alignas(16) Octet {
    Stored value[8];
  };

  static RJ_FN void store(const Arguments& arguments, int row, int column, const Octet& octet) {
    const Matrix& out = arguments.out;
    if (row >= arguments.weight.rows) return;
    Stored* to = out.at<Result>(row, column);
    if (out.column_stride == 1 && reinterpret_cast<u64>(to) % 16 == 0 && column + 8 <= arguments.weight.width) {
      *reinterpret_cast<Octet*>(to) = octet;
      return;
    }
    RJ_UNROLL
    for (int i = 0; i < 8; ++i) {
      if (column + i < arguments.weight.width) to[i * out.column_stride] = octet.value[i];
    }
  }

  static RJ_FN void run(const Arguments& arguments) {
    u8* codebook = ptx::shared_memory();
    Decoder<Format>::template fill_table<threads>(codebook, threadIdx.x);
    ptx::sync_block();

    const int steps = arguments.weight.steps();
    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const i64 index = i64{blockIdx.x} * step_kernel_warps + threadIdx.x / warp_size;
    if (index >= i64{arguments.weight.tiles()} * steps) return;
    const int first_row = static_cast<int>(index / steps) * tile_rows + lane / 4 * 2;
    const int first_column = static_cast<int>(index % steps) * step_columns;

    Decoder<Format> step;
    step.load(arguments.weight.data + index * step.layout.bytes, lane);
    static_for<8>([&](auto i) {
      const Floats8 values = step.template values<i / 4, i % 4>(codebook);
      Octet octet;
      RJ_UNROLL
      for (int j = 0; j < 8; ++j) octet.value[j] = Result::narrow(values.value[j]);
      store(arguments, first_row + i / 4, first_column + column_of(lane % 4, i % 4 * 8), octet);
    });
  }
};

}  // namespace rudajit::cuda
