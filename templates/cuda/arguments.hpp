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

  /// Whether x has this type, and can be read `values` at a time.
  [[nodiscard]] RJ_FN bool x_has_vectors(Element element, int values) const {
    const int bytes = values * (element == Element::float32 ? 4 : 2);
    return x.element == element && x.column_stride == 1 && weight.width % values == 0 && x.row_stride % values == 0 &&
           reinterpret_cast<u64>(x.data) % lesser(bytes, 16) == 0;
  }
};

/// The warps of matmul_stream that only load x.
inline constexpr int loading_warps = 4;

/// A warp's own shared memory holds its queue, and at the end its sums.
RJ_FN constexpr int stream_warp_bytes(int queue_bytes, int rows) { return greater(queue_bytes, rows * tile_rows * 4); }

/// From row to row in a stage. The padding puts neighbouring rows of halves in other banks; it is a whole span.
RJ_FN constexpr int stream_pitch(int stage_steps, int value_bytes) {
  return (stage_steps * step_columns + span_values) * value_bytes;
}

/// Division of numbers up to 32, without the wait for a real one.
RJ_FN constexpr int small_inverse(int divisor) { return divide_up(1 << 16, divisor); }
RJ_FN constexpr int divide_small(int value, int inverse) { return value * inverse >> 16; }

/// Its shared memory holds the codebook, the ring's barriers, each warp's own memory, and the ring.
struct StreamArguments {
  MatmulOperands operands;
  int block_tiles;
  int block_tiles_inverse;
  int slices;  ///< warps per tile
  int stages;
  int stage_steps;  ///< a multiple of `slices`
  bool x_is_plain;  ///< whole steps can be copied as they are; otherwise one stage holds all of it
};

struct ConvertArguments {
  MatmulOperands operands;
  Matrix to;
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
};

inline constexpr int helper_threads = 256;  ///< of `convert`, `arrange` and `reduce`
inline constexpr int max_stages = 8;

/// The shared memory of matmul_tiles holds the stages of x, their barriers, the codebook, and each warp's queue.
RJ_FN constexpr int stage_bytes(int block_rows) { return block_rows * step_columns * 2; }
inline constexpr int barrier_bytes = 2 * max_stages * 8;

/// Registers change hands by the warpgroup, so where the sums need that, the one copying warp brings three idle ones.
RJ_FN constexpr int copying_warps(int block_rows) { return block_rows >= 128 ? 4 : 1; }

}  // namespace rudajit::cuda
