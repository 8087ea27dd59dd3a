// Matmul for a few rows of x, in one launch, bound by how fast the weights stream in.
//
// A block takes a run of tiles and `Rows` rows of x. Each tile has `slices` warps, which take its steps in turn. A few
// more warps copy x through a ring in shared memory. At the end the slices' sums are added up in order.
//
// Memory answers a multiprocessor about in order, so a load waits behind all the weights that were asked for before
// it. That is why x is copied ahead as they are, and why only one round of them is asked for before x can be.
#pragma once

#include "cuda/activations.cuh"
#include "cuda/stage_ring.cuh"
#include "cuda/stream_sums.cuh"
#include "cuda/weight_queue.cuh"

namespace rudajit::cuda {

template <class FileFormat, class Operand, int Rows, bool ScaleSums, bool Rough, int Warps, int Depth, bool PairTable>
struct MatmulStream {
  static_assert((Rows & (Rows - 1)) == 0, "rows must be a power of two");
  static_assert(!ScaleSums || FileFormat::layout.family != Family::floats, "plain floats have no scales");

  using Format = typename PairTableChoice<PairTable, FileFormat>::Type;
  using Arguments = StreamArguments;
  using Queue = WeightQueue<Format, Depth>;
  static constexpr int loaders = loading_warps * warp_size;
  static constexpr int threads = Warps * warp_size + loaders;
  static constexpr int blocks_per_sm = 1;
  static constexpr int vector_values = 16 / sizeof(typename Operand::Storage);
  static constexpr int row_vectors = step_columns / vector_values;
  static constexpr int span_vectors = span_values / vector_values;
  static constexpr int step_vectors = Rows * row_vectors;
  static constexpr int warp_bytes = stream_warp_bytes(Queue::shared_bytes, Rows);

  static RJ_FN auto make_sums(u32 lane) {
    if constexpr (same_type<Operand, types::float32>) {
      return FloatSums<Format, Rows>{lane};
    } else if constexpr (ScaleSums) {
      return LevelSums<Format, Operand, Rows>{lane};
    } else {
      return WeightSums<Format, Operand, Rows, Rough>{lane};
    }
  }

  /// One of a step's vectors of x: where it comes from, and its index in the order of stream_sums.cuh.
  struct Place {
    RJ_FN explicit Place(u32 number)
        : row(static_cast<int>(blockIdx.y * Rows + number / row_vectors)),
          column(static_cast<int>(number % row_vectors * vector_values)),
          index(static_cast<int>(
              vector_offset<Operand>(number / row_vectors, number % row_vectors / span_vectors, number % span_vectors) /
              16)) {}

    int row;
    int column;
    int index;
  };

  /// All threads convert all of x into the ring's one stage.
  static RJ_FN void convert_x(const MatmulOperands& operands, Words<4>* stage) {
    const u32 count = operands.weight.steps() * step_vectors;
    with_activations<Operand, 4>(operands, [&](const auto& read, auto unroll) {
      RJ_LOOP
      for (u32 first = threadIdx.x; first < count; first += unroll * threads) {
        Words<4> vectors[unroll];
        RJ_UNROLL
        for (int i = 0; i < unroll; ++i) {
          const u32 number = first + i * threads;
          const Place place(number % step_vectors);
          vectors[i] = read(place.row, static_cast<int>(number / step_vectors) * step_columns + place.column);
        }
        RJ_UNROLL
        for (int i = 0; i < unroll; ++i) {
          const u32 number = first + i * threads;
          if (number < count) stage[number - number % step_vectors + Place(number % step_vectors).index] = vectors[i];
        }
      }
    });
  }

  /// Each loader keeps to a few places in a step, so that its loop only strides.
  static RJ_FN void copy_x(const Arguments& arguments, int first_step, Words<4>* stage, u32 loader) {
    constexpr int team = lesser(step_vectors, loaders);
    const MatmulOperands& operands = arguments.operands;
    const int steps = lesser(arguments.stage_steps, operands.weight.steps() - first_step);
    RJ_UNROLL
    for (int number = 0; number < step_vectors; number += team) {
      const Place place(number + loader % team);
      const auto* row = operands.x.at<Operand>(lesser(place.row, operands.rows - 1), 0);
      RJ_LOOP
      for (int step = static_cast<int>(loader / team); step < steps; step += loaders / team) {
        const int column = (first_step + step) * step_columns + place.column;
        const bool inside = column < operands.weight.width && place.row < operands.rows;
        ptx::copy_async(stage + step * step_vectors + place.index, row + (inside ? column : 0), inside);
      }
    }
  }

  static RJ_FN void multiply(const Arguments& arguments, Queue& queue, StageRing& ring, const u8* codebook, float* slot,
                             int slice, int lane) {
    constexpr int step_bytes = 16 * step_vectors;
    auto sums = make_sums(lane);
    RJ_LOOP
    for (int left = arguments.operands.weight.steps(); left > 0; left -= arguments.stage_steps) {
      const int stage = ring.take();
      const int start = stage * ring.stage_bytes;
      const int end = start + lesser(left, arguments.stage_steps) * step_bytes;
      RJ_LOOP
      for (int at = start + slice * step_bytes; at < end; at += arguments.slices * step_bytes) {
        Decoder<Format> step[1];
        queue.pop(step);
        sums.add(step[0], codebook, StepOfX{ring.memory, at});
      }
      ring.release(stage, lane);
    }
    sums.flush(slot);
  }

  /// Warp slice * block_tiles + tile has left its sums in its own memory.
  static RJ_FN void add_slices(const Arguments& arguments, const u8* warp_memory) {
    constexpr u32 slot_values = Rows * tile_rows;
    const MatmulOperands& operands = arguments.operands;
    RJ_LOOP
    for (u32 i = threadIdx.x; i < arguments.block_tiles * slot_values; i += threads) {
      const u32 tile = i / slot_values;
      const int row = static_cast<int>(blockIdx.y * Rows + i / tile_rows % Rows);
      const int column = static_cast<int>((blockIdx.x * arguments.block_tiles + tile) * tile_rows + i % tile_rows);
      if (row >= operands.rows || column >= operands.weight.rows) continue;
      const auto* slot = reinterpret_cast<const float*>(warp_memory + tile * warp_bytes) + i % slot_values;
      float sum = 0;
      for (int slice = 0; slice < arguments.slices; ++slice)
        sum += slot[slice * arguments.block_tiles * (warp_bytes / 4)];
      operands.out.store(row, column, sum + operands.bias_at(column));
    }
  }

  static RJ_FN void run(const Arguments& arguments) {
    const MatmulOperands& operands = arguments.operands;
    const int steps = operands.weight.steps();
    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const int warp = ptx::shuffle(static_cast<int>(threadIdx.x) / warp_size, 0);  // tells the compiler that lanes agree
    const int slice = divide_small(warp, arguments.block_tiles_inverse);
    const int first_tile = static_cast<int>(blockIdx.x) * arguments.block_tiles;
    const int tiles = lesser(arguments.block_tiles, operands.weight.tiles() - first_tile);
    const int tile = warp - slice * arguments.block_tiles;
    const bool multiplies = slice < arguments.slices && tile < tiles;

    u8* codebook = ptx::shared_memory();
    u8* barriers = codebook + Decoder<Format>::table_bytes;
    u8* warp_memory = barriers + barrier_bytes;
    u8* own_memory = warp_memory + warp * warp_bytes;
    StageRing ring{warp_memory + Warps * warp_bytes, reinterpret_cast<u64*>(barriers), arguments.stages,
                   arguments.stage_steps * step_vectors * 16};

    // Weights do not depend on earlier launches, so they start to come in while those still run.
    if (!PairTable && warp >= Warps) Decoder<Format>::template fill_table<loaders>(codebook, threadIdx.x % loaders);
    Queue queue({operands.weight.data + (i64{first_tile + tile} * steps + slice) * Queue::step_bytes},
                multiplies ? steps - slice : 0, arguments.slices, own_memory, lane);
    if constexpr (PairTable) Decoder<Format>::template fill_table<threads>(codebook, threadIdx.x);  // needs no loads
    ring.init(loaders, tiles * arguments.slices);
    ptx::sync_block();
    ptx::wait_for_earlier_launches();
    ptx::admit_next_launch();

    if (!arguments.x_is_plain) {
      convert_x(operands, reinterpret_cast<Words<4>*>(ring.data(0)));
      ptx::sync_block();
    }
    if (warp >= Warps) {
      RJ_LOOP
      for (int first = 0; first < steps; first += arguments.stage_steps) {
        ring.fill([&](u8* stage, u64* full) {
          if (arguments.x_is_plain) copy_x(arguments, first, reinterpret_cast<Words<4>*>(stage), threadIdx.x % loaders);
          ptx::barrier_arrive_after_copies(full);
        });
      }
    } else if (multiplies) {
      queue.fill();
      multiply(arguments, queue, ring, codebook, reinterpret_cast<float*>(own_memory), slice, lane);
    }
    ptx::sync_block();
    add_slices(arguments, warp_memory);
  }
};

}  // namespace rudajit::cuda
