// Matmul for a few rows of x, in one launch, bound by how fast the weights stream in.
//
// A block takes a run of tiles and `Rows` rows of x. Each tile has `slices` warps, which take its steps in turn. x
// passes through shared memory a panel at a time, in two buffers: a few more warps load the next panel while this one
// is multiplied. At the end the slices' sums are added up in order.
#pragma once

#include "cuda/activations.cuh"
#include "cuda/stream_sums.cuh"
#include "cuda/weight_queue.cuh"

namespace rudajit::cuda {

template <class Format, class Operand, int Rows, bool ScaleSums, bool Rough, int Warps, int Depth>
struct MatmulStream {
  static_assert((Rows & (Rows - 1)) == 0, "rows must be a power of two");
  static_assert(!ScaleSums || Format::layout.family != Family::floats, "plain floats have no scales");

  using Arguments = StreamArguments;
  using Queue = WeightQueue<Format, Depth>;
  static constexpr int threads = (Warps + loading_warps) * warp_size;
  static constexpr int blocks_per_sm = 1;
  static constexpr int vector_values = 16 / sizeof(typename Operand::Storage);
  static constexpr int row_vectors = step_columns / vector_values;
  static constexpr int step_vectors = Rows * row_vectors;
  static constexpr int slot_values = Rows * tile_rows;

  static RJ_FN auto make_sums(int lane) {
    if constexpr (same_type<Operand, types::float32>) {
      return FloatSums<Format, Rows>{lane};
    } else if constexpr (ScaleSums) {
      return LevelSums<Format, Operand, Rows>{lane};
    } else {
      return WeightSums<Format, Operand, Rows, Rough>{lane};
    }
  }

  /// `thread` counts among `loaders` threads. Each keeps to one place in a step, so its loop only strides.
  static RJ_FN void load_panel(const MatmulOperands& operands, int first_step, int steps, Words<4>* panel, u32 thread,
                               u32 loaders) {
    constexpr u32 team = lesser(step_vectors, loading_warps * warp_size);
    const int teams = static_cast<int>(loaders / team);
    with_activations<Operand, 4>(operands, [&](const auto& read, auto unroll) {
      RJ_LOOP
      for (u32 place = thread % team; place < step_vectors; place += team) {
        const u32 span = place % 4;
        const u32 vector = place / 4 % (row_vectors / 4);
        const u32 row = place / row_vectors;
        const int column = first_step * step_columns + static_cast<int>(span * span_values + vector * vector_values);
        Words<4>* to = panel + (vector * Rows + row) * 4 + span;
        RJ_LOOP
        for (int first = static_cast<int>(thread / team); first < steps; first += unroll * teams) {
          Words<4> vectors[unroll];
          RJ_UNROLL
          for (int i = 0; i < unroll; ++i) {
            const int step = first + i * teams;
            vectors[i] = read(static_cast<int>(blockIdx.y * Rows + row), column + step * step_columns, step < steps);
          }
          RJ_UNROLL
          for (int i = 0; i < unroll; ++i) {
            if (first + i * teams < steps) to[(first + i * teams) * step_vectors] = vectors[i];
          }
        }
      }
    });
  }

  /// Slots are [slice][tile][row of x][weight row].
  static RJ_FN void add_slices(const Arguments& arguments, const float* slots) {
    const MatmulOperands& operands = arguments.operands;
    const u32 outputs = arguments.block_tiles * slot_values;
    RJ_LOOP
    for (u32 i = threadIdx.x; i < outputs; i += threads) {
      const int row = static_cast<int>(blockIdx.y * Rows + i / tile_rows % Rows);
      const int column = static_cast<int>((blockIdx.x * arguments.block_tiles + i / slot_values) * tile_rows + i % tile_rows);
      if (row >= operands.rows || column >= operands.weight.rows) continue;
      float sum = 0;
      for (int slice = 0; slice < arguments.slices; ++slice) sum += slots[slice * outputs + i];
      operands.out.store(row, column, sum + operands.bias_at(column));
    }
  }

  static RJ_FN void run(const Arguments& arguments) {
    const MatmulOperands& operands = arguments.operands;
    const int steps = operands.weight.steps();
    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const int warp = ptx::shuffle(static_cast<int>(threadIdx.x) / warp_size, 0);  // tells the compiler that lanes agree
    const int slice = warp / arguments.block_tiles;
    const int tile = static_cast<int>(blockIdx.x) * arguments.block_tiles + warp - slice * arguments.block_tiles;
    const bool multiplies = slice < arguments.slices && tile < operands.weight.tiles();

    u8* shared = ptx::shared_memory();
    constexpr int queues = Decoder<Format>::layout.codebook_bytes;
    int panel = queues + Warps * Queue::shared_bytes;
    int spare = panel + arguments.panel_bytes;

    // Weights do not depend on earlier launches, so they start to come in while those still run.
    Decoder<Format>::load_codebook(shared, threads);
    Queue queue({operands.weight.data + (i64{tile} * steps + slice) * Queue::step_bytes},
                multiplies ? divide_up(steps - slice, arguments.slices) : 0, arguments.slices,
                shared + queues + warp * Queue::shared_bytes, lane);
    auto sums = make_sums(lane);
    ptx::wait_for_earlier_launches();
    ptx::admit_next_launch();

    // In the first round there is nothing to multiply yet, so all warps load.
    RJ_LOOP
    for (int first = -arguments.panel_steps; first < steps; first += arguments.panel_steps) {
      const int next = first + arguments.panel_steps;
      if (first < 0 || warp >= Warps) {
        const u32 idle = first < 0 ? 0 : Warps * warp_size;
        load_panel(operands, next, lesser(arguments.panel_steps, steps - next), reinterpret_cast<Words<4>*>(shared + spare), threadIdx.x - idle, threads - idle);
      } else if (multiplies) {
        const u8* lane_x = shared + panel + 16 * sums.first_vector();
        const int end = (lesser(next, steps) - first) * step_vectors * 16;
        RJ_LOOP
        for (int at = slice * step_vectors * 16; at < end; at += arguments.slices * step_vectors * 16) {
          Decoder<Format> step[1];
          queue.pop(step);
          sums.add(step[0], shared, reinterpret_cast<const Words<4>*>(lane_x + at));
        }
        if (next >= steps) sums.flush(reinterpret_cast<float*>(shared + spare) + warp * slot_values);
      }
      ptx::sync_block();
      const int filled = spare;
      spare = panel;
      panel = filled;
    }
    add_slices(arguments, reinterpret_cast<const float*>(shared + panel));
  }
};

}  // namespace rudajit::cuda
