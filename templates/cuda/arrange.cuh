// Lays x out for matmul_tiles, so that a stage is one plain copy.
//
// The result is [block of rows][step][half of the step][row][8 chunks of 16 bytes], with chunk c at c ^ (row % 8),
// as wgmma and ldmatrix want it. Word t of chunk c holds pair c of that half of span t: the tensor cores give word t
// of a chunk to the lanes that own span t.
#pragma once

#include "cuda/activations.cuh"

namespace rudajit::cuda {

template <class Half>
struct Arrange {
  using Arguments = TilesArguments;
  static constexpr int threads = helper_threads;
  static constexpr int blocks_per_sm = 6;

  /// Block y takes 16 rows, a thread one chunk of every gridDim.x-th step.
  static RJ_FN void run(const Arguments& arguments) {
    const Schedule& schedule = arguments.schedule;
    const int chunk = static_cast<int>(threadIdx.x) % 8;
    const int half = static_cast<int>(threadIdx.x) / 8 % 2;
    const int row = static_cast<int>(blockIdx.y) * (threads / 16) + static_cast<int>(threadIdx.x) / 16;
    const int stage_chunks = stage_bytes(schedule.block_rows) / 16;
    auto* to = reinterpret_cast<Words<4>*>(arguments.arranged) +
               i64{row / schedule.block_rows} * schedule.steps * stage_chunks +
               (half * schedule.block_rows + row % schedule.block_rows) * 8 + (chunk ^ row % 8);
    const int stride = static_cast<int>(gridDim.x);

    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    with_activations<Half, 1>(arguments.operands, [&](const auto& read, auto unroll) {
      RJ_LOOP
      for (int first = static_cast<int>(blockIdx.x); first < schedule.steps; first += unroll * stride) {
        Words<4> chunks[unroll];
        RJ_UNROLL
        for (int i = 0; i < 4 * unroll; ++i) {
          const int column = (first + i / 4 * stride) * step_columns + column_of(i % 4, 16 * half + 2 * chunk);
          chunks[i / 4].word[i % 4] = read(row, column).word[0];
        }
        RJ_UNROLL
        for (int i = 0; i < unroll; ++i) {
          if (first + i * stride < schedule.steps) to[i64{first + i * stride} * stage_chunks] = chunks[i];
        }
      }
    });
  }
};

}  // namespace rudajit::cuda
