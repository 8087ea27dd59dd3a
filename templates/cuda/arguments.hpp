// What the CUDA GGUF kernels are given, and the shared memory that they take. Planning includes this too.
#pragma once

#include "cuda/selection.hpp"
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

/// Whether the stack has this type, and every row can be read `values`, a power of two, at a time.
RJ_FN bool has_vectors(const Stack& stack, Element element, int values) {
  const Matrix& matrix = stack.first;
  const int bytes = values * (element == Element::float32 ? 4 : 2);
  const u64 misfit = ((matrix.row_stride | stack.stride) & (values - 1)) | (matrix.column_stride ^ 1) |
                     (reinterpret_cast<u64>(matrix.data) & (lesser(bytes, 16) - 1));
  return matrix.element == element && misfit == 0;
}

/// Of a block of `pack`, `dequantize` and `gather`.
inline constexpr int step_kernel_warps = 8;

/// A warp of the last two has shared memory, behind the codebook, for this many runs of a step's width.
inline constexpr int step_runs = 8;
RJ_FN constexpr int staged_bytes(int value_bytes) { return step_runs * step_columns * value_bytes; }

struct PackArguments {
  const u8* blocks;
  PackedMatrix weight;
};

inline constexpr int unpack_threads = 128;

struct UnpackArguments {
  u8* blocks;
  i64 count;            ///< of blocks
  PackedMatrix weight;  ///< the first; the others follow it
};

struct DequantizeArguments {
  PackedMatrix weight;
  Matrix out;
};

struct GatherArguments {
  PackedMatrix weight;
  Indices indices;
  Stack out;
  Status status;
  u32 rows;   ///< of each matrix of out
  u32 tasks;  ///< one for every `step_runs` steps of each row
};

/// Of each thread, in flight together.
inline constexpr int elementwise_units = 2;

struct ElementwiseArguments {
  Stack x;
  Stack out;
  const float* values;
  u32 rows;  ///< of each matrix
  u32 row_units;
  u32 units;
  bool in_vectors;  ///< a unit is 16 bytes, not one value
  bool multiplies;
};

struct Activations {
  Matrix x;
  int rows;
  int width;

  [[nodiscard]] RJ_FN bool has_vectors(Element element, int values) const {
    return width % values == 0 && cuda::has_vectors({x, 0}, element, values);
  }
};

/// In a matmul_selected, `weight` is the first expert and `x` the first token.
struct MatmulOperands {
  PackedMatrix weight;
  Matrix x;
  Stack out;
  Matrix bias;  ///< null data for none
  int rows;     ///< of x and out; or the picks
  EpilogueOperands epilogue;

  [[nodiscard]] RJ_FN float bias_at(int column) const { return bias.data == nullptr ? 0.0F : bias.load(0, column); }
  [[nodiscard]] RJ_FN Activations activations() const { return {x, rows, weight.width}; }
};

/// The warps of matmul_stream that only load x.
inline constexpr int loading_warps = 4;

/// A warp's own shared memory holds its queue, and at the end its sums.
RJ_FN constexpr int stream_warp_bytes(int queue_bytes, int rows) { return greater(queue_bytes, rows * tile_rows * 4); }

/// Whether three products in TF32 are quicker than one in f32. On the other GPUs, TF32 has at most twice the rate.
RJ_FN constexpr bool has_quick_tf32(int sm) { return sm == 80 || sm == 90 || sm / 10 == 10; }

/// From row to row in a stage. The padding puts neighbouring rows in other banks.
RJ_FN constexpr int stream_pitch(int stage_steps, int value_bytes) {
  return stage_steps * step_columns * value_bytes + (value_bytes == 2 ? 64 : 16);
}

/// Stages start at whole spans, within which StepOfX finds a value by flipping bits of its address.
RJ_FN constexpr int stream_stage_bytes(int rows, int pitch) { return round_up(rows * pitch, 4 * span_values); }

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
  Selection selection;
};

struct ConvertArguments {
  MatmulOperands operands;
  Matrix to;
  Selection selection;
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

  // In a matmul_selected, the shortest share, and the steps that a part costs to start and to store.
  static constexpr int least_share = 2;
  static constexpr int part_steps = 3;

  /// This schedule for a number of row blocks that only the device knows. The patches of a last round that would leave
  /// blocks idle are split where that saves more than it costs.
  [[nodiscard]] RJ_FN constexpr Schedule for_groups(int groups, int blocks) const {
    Schedule schedule = *this;
    schedule.row_blocks = groups;
    const int rest = schedule.patches() % blocks;
    schedule.share = greater(divide_up(rest * steps, blocks), least_share);
    schedule.whole = schedule.patches() - (schedule.share + part_steps < steps ? rest : 0);
    return schedule;
  }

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
  int arranged_rows;  ///< of one block of those
  Selection selection;
};

/// The rows of x that a patch takes.
template <bool Selected>
RJ_FN Group group_of(const TilesArguments& arguments, Schedule::Patch patch) {
  const int rows = arguments.schedule.block_rows;
  const int first = patch.row_block * rows;
  return Selected ? arguments.selection.groups[patch.row_block]
                  : Group{0, first, lesser(rows, arguments.operands.rows - first)};
}

inline constexpr int sort_warps = 32;
/// The shared memory of `sort` holds this much of its own, and then the counts.
inline constexpr int sort_tally_bytes = sort_warps * 8;
/// Of an expert's first position: rows of `arranged` are swizzled in eights.
inline constexpr int group_alignment = 8;

struct SortArguments {
  Selection selection;
  Schedule schedule;  ///< to be finished by for_groups()
  int processors;
  int picks;
  int counting_warps;
  int warp_picks;
  int* counts;  ///< by counting warp and expert; null where they fit in shared memory
};

inline constexpr int helper_threads = 256;  ///< of `convert`, `arrange`, `reduce` and `elementwise`
inline constexpr int max_stages = 8;

/// The shared memory of matmul_tiles holds the stages of x, their barriers, the codebook, and each warp's queue.
RJ_FN constexpr int stage_bytes(int block_rows) { return block_rows * step_columns * 2; }
inline constexpr int barrier_bytes = 2 * max_stages * 8;

/// Registers change hands by the warpgroup, so where the sums need that, the one copying warp brings three idle ones.
RJ_FN constexpr int copying_warps(int block_rows) { return block_rows >= 128 ? 4 : 1; }

}  // namespace rudajit::cuda
