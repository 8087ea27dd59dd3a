// Lays x out for matmul_tiles, so that a stage is one plain copy.
//
// The result is [block of rows][step][half of the step][row][8 chunks of 16 bytes], with chunk c at c ^ (row % 8),
// as wgmma and ldmatrix want it. Word t of chunk c holds pair c of that half of span t: the tensor cores give word t
// of a chunk to the lanes that own span t.
//
// Where `Selected`, there is one block of rows, and each pick's row goes to its position in that.
#pragma once

#include "cuda/activations.cuh"
#include "cuda/results.cuh"

namespace rudajit::cuda {

template <class Half, bool Selected>
struct Arrange {
  using Arguments = TilesArguments;
  static constexpr int threads = helper_threads;
  static constexpr int blocks_per_sm = Selected ? 5 : 6;

  /// Block y takes 16 rows, a thread one chunk of every gridDim.x-th step.
  static RJ_FN void run(const Arguments& arguments) {
    const Schedule& schedule = arguments.schedule;
    const int chunk = static_cast<int>(threadIdx.x) % 8;
    const int half = static_cast<int>(threadIdx.x) / 8 % 2;
    const int row = static_cast<int>(blockIdx.y) * (threads / 16) + static_cast<int>(threadIdx.x) / 16;
    const int stride = static_cast<int>(gridDim.x);
    const MatmulOperands& operands = arguments.operands;
    const Selection& selection = arguments.selection;

    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    if (Selected && row >= operands.rows) return;
    const Place place = Selected ? selection.place_of(row) : Place{};
    const int position = Selected ? selection.positions[row] : row;
    const int block = Selected ? 0 : position / arguments.arranged_rows;
    const int stage_chunks = stage_bytes(arguments.arranged_rows) / 16;
    const i64 first_chunk = i64{block} * schedule.steps * stage_chunks +
                            ((half - block) * arguments.arranged_rows + position) * 8 + (chunk ^ (position & 7));
    auto* arranged = reinterpret_cast<Words<4>*>(arguments.arranged);

    const Activations x = Selected ? activations_of(operands, selection, place) : operands.activations();
    with_activations<Half, 1>(x, [&](const auto& read, auto unroll) {
      RJ_LOOP
      for (int first = static_cast<int>(blockIdx.x); first < schedule.steps; first += unroll * stride) {
        Words<4> chunks[unroll];
        RJ_UNROLL
        for (int i = 0; i < 4 * unroll; ++i) {
          const int column = (first + i / 4 * stride) * step_columns + column_of(i % 4, 16 * half + 2 * chunk);
          chunks[i / 4].word[i % 4] = read(Selected ? 0 : row, column).word[0];
        }
        RJ_UNROLL
        for (int i = 0; i < unroll; ++i) {
          if (first + i * stride < schedule.steps && position >= 0)
            arranged[first_chunk + i64{first + i * stride} * stage_chunks] = chunks[i];
        }
      }
    });
    if (Selected && position < 0) {
      report_bad_pick(operands, selection, place, static_cast<int>(blockIdx.x * 16 + threadIdx.x % 16), 16 * stride);
    }
  }
};

}  // namespace rudajit::cuda
