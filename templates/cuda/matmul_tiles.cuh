// Matmul for many rows of x, on the tensor cores (sm_80 on).
//
// The weights are the first operand: each warp reads its own tiles and decodes them in registers, once for all
// `Rows` rows of x. One more warp copies x to shared memory. Blocks stay for as
// many patches as the schedule gives them.
//
// Where `Selected`, a row block is a group of sorted picks, with an expert of its own (selection.hpp).
#pragma once

#include "common/choose.hpp"
#include "cuda/patch_sums.cuh"
#include "cuda/results.cuh"
#include "cuda/weight_queue.cuh"

namespace rudajit::cuda {

/// Calls `body(patch, first_step, steps, slot)` for each part of this block's work. `slot` is null for a whole patch.
template <bool Selected, class Body>
RJ_FN void for_each_part(const TilesArguments& arguments, const Body& body) {
  const Schedule& schedule = Selected ? *arguments.selection.schedule : arguments.schedule;
  const int block = static_cast<int>(blockIdx.x);
  int next_whole = block;
  int next_step = block * schedule.share;
  const int end_step = lesser(next_step + schedule.share, (schedule.patches() - schedule.whole) * schedule.steps);
  RJ_LOOP
  while (next_whole < schedule.whole || next_step < end_step) {
    int index = next_whole;
    int first = 0;
    int steps = schedule.steps;
    float* slot = nullptr;
    if (next_whole < schedule.whole) {
      next_whole += static_cast<int>(gridDim.x);
    } else {
      const int split = next_step / schedule.steps;
      index = schedule.whole + split;
      first = next_step - split * schedule.steps;
      steps = lesser(schedule.steps - first, end_step - next_step);
      slot = arguments.partials + schedule.slot_start(split, block);
      next_step += steps;
    }
    body(schedule.patch(index), first, steps, slot);
  }
}

template <class FileFormat, class Half, class Result, int Rows, bool Rough, int Warps, int Tiles, int Depth,
          bool Paired, bool Selected, class Epilogue, int Operands>
struct MatmulTiles {
  static_assert(RJ_SM >= 80 && sizeof(typename Half::Storage) == 2, "needs sm_80, and f16 or bf16 operands");
  static_assert((Rows & (Rows - 1)) == 0, "rows must be a power of two");

  static_assert(!RJ_SM_SPECIFIC || Warps % 4 == 0, "wgmma takes warps in fours");

  using Format = Choose<Paired, WithPairTable<FileFormat, Half>, FileFormat>;
  using Arguments = TilesArguments;
  using Step = Decoder<Format>;
  using Sums = PatchSums<Format, Half, Rough, Rows, Tiles>;
  using Queue = WeightQueue<Format, Depth, Tiles>;
  using Results = TileResults<Result, Rows, Epilogue, Operands, Selected>;
  static constexpr int threads = (Warps + copying_warps(Rows)) * warp_size;
  static constexpr int blocks_per_sm = 1;
  static constexpr int block_columns = Warps * Tiles * tile_rows;

  /// The sm_90 barrier counts the copies that fill a stage; the older one, the lanes.
  static constexpr int stage_copies = Selected ? 2 : 1;
  static constexpr int filling_arrivals = RJ_SM >= 90 ? stage_copies : warp_size;

  /// Stores one tile's share of a split patch. `to` is the place of the lane's first, and `rows` counts from that one's
  /// row.
  static RJ_FN void store_part(const float (&sums)[Rows / 2], float* to, int rows) {
    using Pair = Values<types::float32, 2>;
    RJ_UNROLL
    for (int i = 0; i < Rows / 4; ++i) {
      if (Results::row_of(i) < rows) {
        *reinterpret_cast<Pair*>(to + Results::row_of(i) * block_columns) =
            Pair::of([&](int side) { return sums[Results::sum_of(i, side)]; });
      }
    }
  }

  /// A tile past the edge repeats the last one, and its sums are dropped.
  static RJ_FN const u8* step_of(const Arguments& arguments, const Group& group, int tile, int step) {
    const PackedMatrix& weight = arguments.operands.weight;
    const i64 index = lesser(tile, weight.tiles() - 1);
    return weight.data + group.expert * arguments.selection.expert_bytes +
           (index * arguments.schedule.steps + step) * Queue::step_bytes;
  }

  /// A group brings only its own rows, from each half of the step. The others keep what they held, and only their own
  /// sums see it.
  static RJ_FN void start_copy(u8* stage, const u8* from, int from_pitch, int bytes, u64* full, int lane) {
    constexpr int pitch = stage_bytes(Rows) / stage_copies;
#if RJ_SM >= 90
    if (lane < stage_copies) ptx::copy_bulk(stage + lane * pitch, from + lane * from_pitch, bytes, full);
#else
    RJ_UNROLL
    for (int i = 0; i < stage_bytes(Rows); i += 16 * warp_size) {
      const int offset = i % pitch + 16 * lane;
      if (!Selected || offset < bytes) ptx::copy_async(stage + i + 16 * lane, from + i / pitch * from_pitch + offset);
    }
    ptx::barrier_arrive_after_copies(full);
#endif
  }

  static RJ_FN void copy(const Arguments& arguments, StageRing& ring, int lane) {
    ptx::wait_for_earlier_launches();
    ptx::admit_next_launch();
    const int step_bytes = stage_bytes(Selected ? arguments.arranged_rows : Rows);
    for_each_part<Selected>(arguments, [&](Schedule::Patch patch, int first, int steps, const float* /*slot*/) {
      const Group group = group_of<Selected>(arguments, patch);
      const i64 start =
          Selected ? group.first * stage_bytes(1) / 2 : i64{patch.row_block} * arguments.schedule.steps * step_bytes;
      const u8* from = arguments.arranged + start + i64{first} * step_bytes;
      // Experts are small, so a patch is short. This warp gets to it some steps before the others do.
      if constexpr (Selected) {
        RJ_LOOP
        for (int tile = 0; tile < Warps * Tiles; ++tile) {
          ptx::prefetch_range(step_of(arguments, group, patch.column_block * Warps * Tiles + tile, first),
                              lesser(steps, Depth + 1) * Queue::step_bytes, lane);
        }
      }
      const int bytes = stage_bytes(Selected ? group.rows : Rows) / stage_copies;
      RJ_LOOP
      for (int step = 0; step < steps; ++step, from += step_bytes) {
        ring.fill(
            [&](u8* stage, u64* full) { start_copy(stage, from, Selected ? step_bytes / 2 : 0, bytes, full, lane); });
      }
    });
  }

  static RJ_FN void multiply(const Arguments& arguments, StageRing& ring, u8* codebook, int warp, int lane) {
    u8* own_queue = codebook + Step::table_bytes + warp * Queue::shared_bytes;
    if constexpr (Selected) ptx::wait_for_earlier_launches();
    for_each_part<Selected>(arguments, [&](Schedule::Patch patch, int first, int steps, float* slot) {
      const u8* weights[Tiles];
      RJ_UNROLL
      for (int tile = 0; tile < Tiles; ++tile) {
        weights[tile] = step_of(arguments, group_of<Selected>(arguments, patch),
                                (patch.column_block * Warps + warp) * Tiles + tile, first);
      }
      Queue queue(weights, steps, 1, own_queue, lane);
      queue.fill();
      if constexpr (!Selected) ptx::wait_for_earlier_launches();
      Sums sums{lane};
      RJ_LOOP
      for (int left = steps; left > 0; --left) {
        Step step[Tiles];
        queue.pop(step);
        sums.add(step, codebook, ring);
      }
      sums.finish(ring);

      const Group group = group_of<Selected>(arguments, patch);
      const int row = lane % 4 * 2;
      RJ_UNROLL
      for (int tile = 0; tile < Tiles; ++tile) {
        const int column = (warp * Tiles + tile) * tile_rows + lane / 4 * 2;
        if (slot != nullptr) {
          store_part(sums.sums[tile], slot + row * block_columns + column, group.rows - row);
        } else {
          const u32* places = Selected ? arguments.selection.places + group.first + row : nullptr;
          Results{arguments.operands, places, group.first + row, group.rows - row,
                  patch.column_block * block_columns + column}
              .store(sums.sums[tile]);
        }
      }
    });
  }

  static RJ_FN void run(const Arguments& arguments) {
    u8* shared = ptx::shared_memory();
    u8* barriers = shared + arguments.stages * stage_bytes(Rows);
    u8* codebook = barriers + barrier_bytes;
    StageRing ring{shared, reinterpret_cast<u64*>(barriers), arguments.stages, stage_bytes(Rows)};
    ring.init(filling_arrivals, Warps);
    Decoder<Format>::template fill_table<threads>(codebook, threadIdx.x);
    ptx::sync_block();

    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const int warp = ptx::shuffle(static_cast<int>(threadIdx.x) / warp_size, 0);  // tells the compiler that lanes agree
    if (warp >= Warps) {
      hand_over_registers<false>();
      if (warp == Warps) copy(arguments, ring, lane);
    } else {
      hand_over_registers<true>();
      multiply(arguments, ring, codebook, warp, lane);
    }
  }

  template <bool Multiplies>
  static RJ_FN void hand_over_registers() {
#if RJ_SM == 90 && RJ_SM_SPECIFIC
    constexpr int at_launch = 65536 / threads / 8 * 8;
    constexpr int kept = 40;
    if constexpr (copying_warps(Rows) == 4 && Warps > 4 && Multiplies) {
      ptx::grow_registers<(at_launch + (at_launch - kept) * 4 / Warps) / 8 * 8>();
    } else if constexpr (copying_warps(Rows) == 4 && Warps > 4) {
      ptx::shrink_registers<kept>();
    }
#endif
  }
};

}  // namespace rudajit::cuda
