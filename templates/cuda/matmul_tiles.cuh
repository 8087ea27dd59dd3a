// Matmul for many rows of x, on the tensor cores (sm_80 on).
//
// The weights are the first operand: each warp reads its own tiles and decodes them in registers, once for all
// `Rows` rows of x. One more warp copies x to shared memory. Blocks stay for as
// many patches as the schedule gives them.
#pragma once

#include "cuda/patch_sums.cuh"
#include "cuda/weight_queue.cuh"

namespace rudajit::cuda {

/// Calls `body(patch, first_step, steps, slot)` for each part of this block's work. `slot` is null for a whole patch.
template <class Body>
RJ_FN void for_each_part(const TilesArguments& arguments, const Body& body) {
  const Schedule& schedule = arguments.schedule;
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
          bool PairTable>
struct MatmulTiles {
  static_assert(RJ_SM >= 80 && sizeof(typename Half::Storage) == 2, "needs sm_80, and f16 or bf16 operands");
  static_assert((Rows & (Rows - 1)) == 0, "rows must be a power of two");

  static_assert(!RJ_SM_SPECIFIC || Warps % 4 == 0, "wgmma takes warps in fours");

  using Format = typename PairTableChoice<PairTable, FileFormat>::Type;
  using Arguments = TilesArguments;
  using Step = Decoder<Format>;
  using Sums = PatchSums<Format, Half, Rough, Rows, Tiles>;
  using Queue = WeightQueue<Format, Depth, Tiles>;
  static constexpr int threads = (Warps + copying_warps(Rows)) * warp_size;
  static constexpr int blocks_per_sm = 1;
  static constexpr int block_columns = Warps * Tiles * tile_rows;

  /// Stores one tile's sums. `to` is the place of the lane's first, and `rows` counts from that one's row.
  template <class Type>
  static RJ_FN void store_pairs(const float (&sums)[Rows / 2], typename Type::Storage* to, i64 row_stride, int rows,
                                const float (&bias)[2]) {
    RJ_UNROLL
    for (int i = 0; i < Rows / 4; ++i) {
      const int row = i / 2 * 8 + i % 2;
      const float even = sums[i / 2 * 4 + i % 2] + bias[0];
      const float odd = sums[i / 2 * 4 + i % 2 + 2] + bias[1];
      if (row < rows) {
        if constexpr (same_type<Type, types::float32>) {
          *reinterpret_cast<Words<2>*>(to) = {{bits_as<u32>(even), bits_as<u32>(odd)}};
        } else {
          *reinterpret_cast<u32*>(to) = ptx::make_pair<Type>(even, odd);
        }
      }
      to += (i % 2 == 0 ? 1 : 7) * row_stride;
    }
  }

  static RJ_FN void store_results(const MatmulOperands& operands, const float (&sums)[Rows / 2], int row, int column) {
    const Matrix& out = operands.out;
    if (column >= operands.weight.rows) return;
    const bool both = column + 1 < operands.weight.rows;
    const float bias[2] = {operands.bias_at(column), both ? operands.bias_at(column + 1) : 0.0F};
    auto* to = out.at<Result>(row, column);
    if (both && out.column_stride == 1 && out.row_stride % 2 == 0 &&
        reinterpret_cast<u64>(to) % (2 * sizeof *to) == 0) {
      store_pairs<Result>(sums, to, out.row_stride, operands.rows - row, bias);
      return;
    }
    RJ_UNROLL
    for (int i = 0; i < Rows / 4; ++i) {
      if (row + i / 2 * 8 + i % 2 < operands.rows) {
        to[0] = Result::narrow(sums[i / 2 * 4 + i % 2] + bias[0]);
        if (both) to[out.column_stride] = Result::narrow(sums[i / 2 * 4 + i % 2 + 2] + bias[1]);
      }
      to += (i % 2 == 0 ? 1 : 7) * out.row_stride;
    }
  }

  static RJ_FN void start_copy(u8* stage, const u8* from, u64* full, int lane) {
#if RJ_SM >= 90
    if (lane == 0) ptx::copy_bulk(stage, from, stage_bytes(Rows), full);
#else
    RJ_UNROLL
    for (int offset = 0; offset < stage_bytes(Rows); offset += 16 * warp_size) {
      ptx::copy_async(stage + offset + 16 * lane, from + offset + 16 * lane);
    }
    ptx::barrier_arrive_after_copies(full);
#endif
  }

  static RJ_FN void copy(const Arguments& arguments, StageRing& ring, int lane) {
    ptx::wait_for_earlier_launches();
    ptx::admit_next_launch();
    for_each_part(arguments, [&](Schedule::Patch patch, int first, int steps, const float* /*slot*/) {
      const u8* from =
          arguments.arranged + (i64{patch.row_block} * arguments.schedule.steps + first) * stage_bytes(Rows);
      RJ_LOOP
      for (int step = 0; step < steps; ++step, from += stage_bytes(Rows)) {
        ring.fill([&](u8* stage, u64* full) { start_copy(stage, from, full, lane); });
      }
    });
  }

  static RJ_FN void multiply(const Arguments& arguments, StageRing& ring, u8* codebook, int warp, int lane) {
    u8* own_queue = codebook + Step::table_bytes + warp * Queue::shared_bytes;
    const MatmulOperands& operands = arguments.operands;
    for_each_part(arguments, [&](Schedule::Patch patch, int first, int steps, float* slot) {
      const int first_tile = (patch.column_block * Warps + warp) * Tiles;
      const u8* weights[Tiles];
      RJ_UNROLL
      for (int tile = 0; tile < Tiles; ++tile) {
        // A tile past the edge repeats the last one, and its sums are dropped.
        const i64 index = lesser(first_tile + tile, operands.weight.tiles() - 1);
        weights[tile] = operands.weight.data + (index * arguments.schedule.steps + first) * Queue::step_bytes;
      }
      Queue queue(weights, steps, 1, own_queue, lane);
      queue.fill();
      ptx::wait_for_earlier_launches();
      Sums sums{lane};
      RJ_LOOP
      for (int left = steps; left > 0; --left) {
        Step step[Tiles];
        queue.pop(step);
        sums.add(step, codebook, ring);
      }
      sums.finish(ring);

      const int row = patch.row_block * Rows + lane % 4 * 2;
      RJ_UNROLL
      for (int tile = 0; tile < Tiles; ++tile) {
        const int column = (warp * Tiles + tile) * tile_rows + lane / 4 * 2;
        if (slot != nullptr) {
          store_pairs<types::float32>(sums.sums[tile], slot + lane % 4 * 2 * block_columns + column, block_columns,
                                      operands.rows - row, {-0.0F, -0.0F});
        } else {
          store_results(operands, sums.sums[tile], row, patch.column_block * block_columns + column);
        }
      }
    });
  }

  static RJ_FN void run(const Arguments& arguments) {
    u8* shared = ptx::shared_memory();
    u8* barriers = shared + arguments.stages * stage_bytes(Rows);
    u8* codebook = barriers + barrier_bytes;
    StageRing ring{shared, reinterpret_cast<u64*>(barriers), arguments.stages, stage_bytes(Rows)};
    ring.init(RJ_SM >= 90 ? 1 : warp_size, Warps);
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
