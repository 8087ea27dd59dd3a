// What the CUDA GGUF kernels are given, and the shared memory that they take. Planning includes this too.
#pragma once

#include "common/matrix.hpp"
#include "cuda/step_layout.hpp"

namespace rudajit::cuda {

/// One matrix, laid out as step_layout.hpp says.
struct PackedMatrix {
  u8* data;
  int rows;
  int width;

  [[nodiscard]] RJ_FN constexpr int tiles() const { return divide_up(rows, tile_rows); }
  [[nodiscard]] RJ_FN constexpr int steps() const { return divide_up(width, step_columns); }
};

/// Packing and dequantizing give each warp one step.
inline constexpr int step_kernel_warps = 8;

struct PackArguments {
  const u8* blocks;
  PackedMatrix weight;
};

struct DequantizeArguments {
  PackedMatrix weight;
  Matrix out;
};

struct MatmulOperands {
  PackedMatrix weight;
  Matrix x;
  Matrix out;
  Matrix bias;  ///< null data for none
  int rows;     ///< of x and out

  [[nodiscard]] RJ_FN float bias_at(int column) const { return bias.data == nullptr ? 0.0F : bias.load(0, column); }
};

/// The tiles of one block of matmul_stream, which bounds its partial sums.
inline constexpr int max_stream_tiles = 16;

struct StreamArguments {
  MatmulOperands operands;
  int block_tiles;
  int longer_blocks;   ///< the first this many take one tile more
  int panel_steps;     ///< of x that shared memory holds at a time
  int prefetch_steps;  ///< that each warp asks L2 for, ahead of its loads
};

/// Shared memory of matmul_stream, in this order.
struct StreamShared {
  int codebook_bytes;
  int partial_bytes;
  int total_bytes;
  int step_bytes;  ///< of x, per step of the panel

  RJ_FN constexpr StreamShared(const StepLayout& step, int rows, int warps, int operand_bytes)
      : codebook_bytes(step.codebook_bytes),
        partial_bytes((max_stream_tiles + warps) * tile_rows * rows * 4),
        total_bytes(max_stream_tiles * tile_rows * rows * 4),
        step_bytes(step_columns * rows * operand_bytes) {}
};

/// How matmul_tiles shares out its work. A patch is `block_columns` weight rows by `block_rows` rows of x. The first
/// `whole` patches go to the blocks in turn. The steps of the others, end to end, are cut into one share per block;
/// each part of a patch leaves its sums in a slot of its own, and `reduce` adds them up in order.
struct Schedule {
  int block_rows;
  int block_columns;
  int row_blocks;
  int column_blocks;
  int steps;
  int whole;
  int share;

  struct Patch {
    int row_block;
    int column_block;
  };

  [[nodiscard]] RJ_FN constexpr int patches() const { return row_blocks * column_blocks; }

  /// Patches that run together come from a few row blocks, so that they share both x and weights in L2.
  [[nodiscard]] RJ_FN constexpr Patch patch(int index) const {
    constexpr int band = 4;
    const int first = index / (band * column_blocks) * band;
    const int height = lesser(band, row_blocks - first);
    const int within = index - first * column_blocks;
    return {first + within % height, within / height};
  }

  /// `split` counts the patches from `whole` on.
  [[nodiscard]] RJ_FN constexpr int first_block(int split) const { return split * steps / share; }
  [[nodiscard]] RJ_FN constexpr int last_block(int split) const { return ((split + 1) * steps - 1) / share; }
  [[nodiscard]] RJ_FN constexpr i64 slot_start(int split, int block) const {
    return i64{split + block} * block_rows * block_columns;
  }
};

struct TilesArguments {
  MatmulOperands operands;
  Schedule schedule;
  u8* arranged;  ///< x as arrange.cuh leaves it
  float* partials;
  int stages;
  int prefetch_steps;
};

inline constexpr int helper_threads = 256;  ///< of `arrange` and `reduce`
inline constexpr int max_stages = 8;

/// Shared memory of matmul_tiles: the stages of x, the codebook, and two barriers per stage.
RJ_FN constexpr int stage_bytes(int block_rows) { return block_rows * step_columns * 2; }
RJ_FN constexpr int tiles_shared_bytes(const StepLayout& step, int block_rows, int stages) {
  return stages * stage_bytes(block_rows) + step.codebook_bytes + 2 * max_stages * 8;
}

/// Registers change hands by the warpgroup, so where the sums need that, the one copying warp brings three idle ones.
RJ_FN constexpr int copying_warps(int block_rows) { return block_rows >= 128 ? 4 : 1; }

}  // namespace rudajit::cuda
