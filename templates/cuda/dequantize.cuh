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

  /// A whole sector of 32 bytes, so that no two stores of a lane that are far apart in time share one.
  struct alignas(16) Sector {
    static constexpr int values = 32 / sizeof(Stored);
    Stored value[values];
  };

  static RJ_FN void store(const Arguments& arguments, int row, int column, const Sector& sector) {
    const Matrix& out = arguments.out;
    if (row >= arguments.weight.rows) return;
    Stored* to = out.at<Result>(row, column);
    if (out.column_stride == 1 && reinterpret_cast<u64>(to) % 16 == 0 &&
        column + Sector::values <= arguments.weight.width) {
      *reinterpret_cast<Sector*>(to) = sector;
      return;
    }
    RJ_UNROLL
    for (int i = 0; i < Sector::values; ++i) {
      if (column + i < arguments.weight.width) to[i * out.column_stride] = sector.value[i];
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
    const int first_column = static_cast<int>(index % steps) * step_columns + lane % 4 * span_values;

    Decoder<Format> step;
    step.load(arguments.weight.data + index * step.layout.bytes, lane);
    Sector sector;
    static_for<8>([&](auto i) {
      constexpr int row = i / 4;
      constexpr int first = i % 4 * 8;
      const Floats8 values = step.template values<row, i % 4>(codebook);
      RJ_UNROLL
      for (int j = 0; j < 8; ++j) sector.value[(first + j) % Sector::values] = Result::narrow(values.value[j]);
      if constexpr ((first + 8) % Sector::values == 0) {
        store(arguments, first_row + row, first_column + first + 8 - Sector::values, sector);
      }
    });
  }
};

}  // namespace rudajit::cuda
