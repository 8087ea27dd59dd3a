// Matmul for a few rows of x, in one launch, bound by how fast the weights stream in.
//
// A block takes a run of tiles and `Rows` rows of x. Each tile has `slices` warps, which take its steps in turn. A few
// more warps copy x through a ring in shared memory. At the end the slices' sums are added up in order.
//
// Memory answers a multiprocessor about in order, so a load waits behind all the weights that were asked for before
// it. That is why x is copied ahead as they are, and why only one round of them is asked for until x has come.
//
// Where `Selected`, a block's rows are one pick or one group of sorted picks, with an expert of its own
// (selection.hpp).
#pragma once

#include "common/choose.hpp"
#include "cuda/activations.cuh"
#include "cuda/results.cuh"
#include "cuda/stage_ring.cuh"
#include "cuda/stream_sums.cuh"
#include "cuda/weight_queue.cuh"

namespace rudajit::cuda {

template <class FileFormat, class Operand, int Rows, bool ScaleSums, bool Rough, int Warps, int Depth, bool Paired,
          bool Selected, class Epilogue, int Operands>
struct MatmulStream {
  static_assert((Rows & (Rows - 1)) == 0, "rows must be a power of two");
  static_assert(!ScaleSums || FileFormat::layout.family != Family::floats, "plain floats have no scales");

  using Format = Choose<Paired, WithPairTable<FileFormat, Operand>, FileFormat>;
  using Arguments = StreamArguments;
  using Queue = WeightQueue<Format, Depth>;
  static constexpr int loaders = loading_warps * warp_size;
  static constexpr int threads = Warps * warp_size + loaders;
  static constexpr int blocks_per_sm = 1;
  static constexpr int value_bytes = sizeof(typename Operand::Storage);
  static constexpr int row_bytes = step_columns * value_bytes;  ///< of x, in one step
  static constexpr int warp_bytes = stream_warp_bytes(Queue::shared_bytes, Rows);

  /// Only single picks can do without sorting.
  static constexpr bool sorted = Selected && Rows > 1;

  /// The block's rows. There are none past the last group, and the expert is -1 for a bad index.
  static RJ_FN Group own_group(const Arguments& arguments) {
    const Selection& selection = arguments.selection;
    const int index = static_cast<int>(blockIdx.y);
    if constexpr (sorted) {
      return index < selection.schedule->row_blocks ? selection.groups[index] : Group{};
    } else if constexpr (Selected) {
      return {selection.expert_of(selection.place_of(index)), index, 1};
    } else {
      return {0, index * Rows, lesser(Rows, arguments.operands.rows - index * Rows)};
    }
  }

  static RJ_FN Place place_of(const Selection& selection, int position) {
    if (sorted) return Place::unpacked(selection.places[position]);
    return Selected ? selection.place_of(position) : Place{0, position};
  }

  /// From the block's first row on.
  static RJ_FN Activations own_x(const Arguments& arguments, const Group& group) {
    const MatmulOperands& operands = arguments.operands;
    if (Selected && !sorted) {
      return activations_of(operands, arguments.selection, place_of(arguments.selection, group.first));
    }
    return {Stack{operands.x, operands.x.row_stride}[group.first], group.rows, operands.weight.width};
  }

  static RJ_FN auto make_sums(u32 lane, int pitch) {
    if constexpr (same_type<Operand, types::float32> && Rows >= 8 && has_quick_tf32(RJ_SM)) {
      return SplitSums<Format, Rows>{lane, pitch};
    } else if constexpr (same_type<Operand, types::float32>) {
      return FloatSums<Format, Rows>{lane, pitch};
    } else if constexpr (ScaleSums) {
      return LevelSums<Format, Operand, Rows>{lane, pitch};
    } else {
      return WeightSums<Format, Operand, Rows, Rough>{lane, pitch};
    }
  }

  /// All threads convert all of x into the ring's one stage.
  static RJ_FN void convert_x(const Activations& x, int steps, u8* stage, int pitch) {
    constexpr u32 run = 8;  // neighbouring threads, which take a cache line of one row
    const u32 count = steps * (Rows * row_bytes / 16);
    const auto row_of = [](u32 number) { return static_cast<int>(number / run % Rows); };
    const auto byte_of = [](u32 number) { return static_cast<int>(number / (run * Rows) * run + number % run) * 16; };
    with_activations<Operand, 4>(x, [&](const auto& read, auto unroll) {
      RJ_LOOP
      for (u32 first = threadIdx.x; first < count; first += unroll * threads) {
        Words<4> vectors[unroll];
        RJ_UNROLL
        for (int i = 0; i < unroll; ++i) {
          const u32 number = first + i * threads;
          vectors[i] = read(row_of(number), byte_of(number) / value_bytes);
        }
        RJ_UNROLL
        for (int i = 0; i < unroll; ++i) {
          const u32 number = first + i * threads;
          if (number < count)
            *reinterpret_cast<Words<4>*>(stage + row_of(number) * pitch + byte_of(number)) = vectors[i];
        }
      }
    });
  }

  /// Every loader arrives at `full` once. Rows past x's last keep what they held, and only their own sums see it.
  static RJ_FN void copy_x(const Arguments& arguments, const Activations& x, int first_step, u8* stage, int pitch,
                           u64* full) {
    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const int rows = arguments.x_is_plain ? x.rows : 0;
    const int bytes = lesser(arguments.stage_steps, arguments.operands.weight.steps() - first_step) * row_bytes;
    const auto from = [&](int row) {
      return reinterpret_cast<const u8*>(x.x.at<Operand>(row, first_step * step_columns));
    };
    int row = static_cast<int>(threadIdx.x) / warp_size - Warps;
#if RJ_SM >= 90
    row += lane * loading_warps;
    if (row < rows) {
      ptx::copy_bulk(stage + row * pitch, from(row), bytes, full);
    } else {
      ptx::barrier_arrive(full);
    }
#else
    RJ_LOOP
    for (; row < rows; row += loading_warps) {
      for (int offset = 16 * lane; offset < bytes; offset += 16 * warp_size)
        ptx::copy_async(stage + row * pitch + offset, from(row) + offset);
    }
    ptx::barrier_arrive_after_copies(full);
#endif
  }

  static RJ_FN void multiply(const Arguments& arguments, Queue& queue, StageRing& ring, const u8* codebook, float* slot,
                             int slice, int lane) {
    const int pitch = stream_pitch(arguments.stage_steps, value_bytes);
    auto sums = make_sums(lane, pitch);
    ring.wait();
    int at = slice * row_bytes;
    int end = arguments.stage_steps * row_bytes;
    queue.fill();
    RJ_LOOP
    while (true) {
      Decoder<Format> step[1];
      queue.pop(step);
      sums.add(step[0], codebook, {ring.memory, at, pitch});
      if (queue.empty()) break;
      at += arguments.slices * row_bytes;
      if (at >= end) {
        ring.release(ring.stage, lane);
        ring.advance();
        at = ring.stage * ring.stage_bytes + slice * row_bytes;
        end = ring.stage * ring.stage_bytes + arguments.stage_steps * row_bytes;
        ring.wait();
      }
    }
    sums.flush(slot);
  }

  /// Once all are here, warp slice * block_tiles + tile has left its sums in its own memory. The loaders come first,
  /// so they take the first results, and fetch what else those need while they wait.
  static RJ_FN void add_slices(const Arguments& arguments, const u8* warp_memory) {
    constexpr u32 slot_values = Rows * tile_rows;
    const MatmulOperands& operands = arguments.operands;
    const Group group = sorted || !Selected ? own_group(arguments) : Group{0, static_cast<int>(blockIdx.y), 1};
    const u32 count = arguments.block_tiles * slot_values;
    Place place{};
    int column = 0;
    ResultInputs<Epilogue, Operands> inputs{};
    const auto prepare = [&](u32 i) {
      const int row = static_cast<int>(i / tile_rows % Rows);
      column = static_cast<int>((blockIdx.x * arguments.block_tiles + i / slot_values) * tile_rows + i % tile_rows);
      if (i >= count || row >= group.rows || column >= operands.weight.rows) return false;
      place = place_of(arguments.selection, group.first + row);
      inputs = inputs.load(operands, place, column);
      return true;
    };
    u32 i = (threadIdx.x + loaders) % threads;
    bool wanted = prepare(i);
    ptx::sync_block();
    RJ_LOOP
    for (; i < count; wanted = prepare(i += threads)) {
      if (!wanted) continue;
      const auto* slot = reinterpret_cast<const float*>(warp_memory + i / slot_values * warp_bytes) + i % slot_values;
      float sum = 0;
      for (int slice = 0; slice < arguments.slices; ++slice)
        sum += slot[slice * arguments.block_tiles * (warp_bytes / 4)];
      operands.out[place.token].store(place.slot, column, inputs.finish(sum));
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
    const int pitch = stream_pitch(arguments.stage_steps, value_bytes);
    StageRing ring{warp_memory + Warps * warp_bytes, reinterpret_cast<u64*>(barriers), arguments.stages,
                   stream_stage_bytes(Rows, pitch)};

    // Weights do not depend on earlier launches, so they start to come in while those still run. An expert does.
    if (warp >= Warps) Decoder<Format>::template fill_table<loaders>(codebook, threadIdx.x % loaders);
    if constexpr (Selected) ptx::wait_for_earlier_launches();
    const Group group = own_group(arguments);
    if (Selected && group.expert < 0) {
      report_bad_pick(operands, arguments.selection, place_of(arguments.selection, group.first),
                      static_cast<int>(blockIdx.x * threads + threadIdx.x), static_cast<int>(gridDim.x) * threads);
    }
    if (Selected && (group.expert < 0 || group.rows == 0)) return;
    const u8* weights = operands.weight.data + group.expert * arguments.selection.expert_bytes;
    Queue queue({weights + (i64{first_tile + tile} * steps + slice) * Queue::step_bytes},
                multiplies ? steps - slice : 0, arguments.slices, own_memory, lane);
    ring.init(loaders, tiles * arguments.slices);
    ptx::sync_block();
    if constexpr (!Selected) ptx::wait_for_earlier_launches();
    ptx::admit_next_launch();

    if (!sorted && !arguments.x_is_plain) {
      convert_x(own_x(arguments, group), steps, ring.data(0), pitch);
      ptx::sync_block();
    }
    if (warp >= Warps) {
      const Activations x = own_x(arguments, group);
      RJ_LOOP
      for (int first = 0; first < steps; first += arguments.stage_steps) {
        ring.fill([&](u8* stage, u64* full) { copy_x(arguments, x, first, stage, pitch, full); });
      }
    } else if (multiplies) {
      multiply(arguments, queue, ring, codebook, reinterpret_cast<float*>(own_memory), slice, lane);
    }
    add_slices(arguments, warp_memory);
  }
};

}  // namespace rudajit::cuda
