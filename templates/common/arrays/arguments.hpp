// What the kernels of flip, scan and run-length encoding take, and the sizes that they and their plans agree on.
// Pointers are to bytes, and strides count bytes.
#pragma once

#include "common/arrays/axes.hpp"

namespace rudajit::arrays {

/// A strided copy. `in` is the element that lands at `out`.
struct Ends {
  u8* in;
  u8* out;
  bool swaps;  ///< the input gets the output's old contents
};

/// A scan's start, in the type that it computes in.
struct ScanStart {
  u64 initial[2];
  bool has_initial;  ///< always, if it is exclusive
  bool exclusive;

  template <class Value>
  [[nodiscard]] RJ_FN Value value() const {
    struct Front {
      Value values[2 * sizeof(u64) / sizeof(Value)];
    };
    return bits_as<Front>(initial).values[0];
  }
};

struct Strided {
  u8* data;
  i64 stride;
  i64 field_stride;
};

struct RunArrays {
  Strided x;
  Strided values;
  Strided offsets;
  Strided lengths;
  u8* count;
  i64 records;
  i64 fields;
};

/// Records of more fields have their count at run time.
inline constexpr int most_baked_fields = 32;

/// Moves blocks of the first two axes, for arrays whose elements do not lie alike in the input and the output.
struct BlocksArguments {
  Ends ends;
  i64 blocks;
  i64 tasks;
  int block[2];
  Axis inner[2];
  Axes<> outer;  ///< the first two count blocks
};

struct BlockPlace {
  template <class Index>
  RJ_FN BlockPlace(const BlocksArguments& arguments, Index block) {
    const Offsets<> at = arguments.outer.offsets(block);
    in = arguments.ends.in + at.in;
    out = arguments.ends.out + at.out;
    const auto extent = [&](int axis) {
      const i64 first = static_cast<i64>(arguments.outer.axis[axis].size.divide(block)) * arguments.block[axis];
      return static_cast<int>(lesser<i64>(arguments.block[axis], arguments.inner[axis].size.value - first));
    };
    columns = extent(0);
    rows = extent(1);
  }

  u8* in;
  u8* out;
  int columns;
  int rows;
};

// ---- On a CPU

RJ_FN constexpr int power_of_two_from(int least) {
  int power = 1;
  while (power < least) power *= 2;
  return power;
}

/// Pieces are short enough that reading one overlaps with writing the one before.
inline constexpr int piece_bytes = 1024;

struct FlipRowsArguments {
  Ends ends;  ///< `in` is the low end of the first piece, or its high end if pieces run backwards
  i64 tasks;
  bool reversed;  ///< the cells of a row
  bool streams;
  bool prefetches;
  int row_step;  ///< in the input, if a piece is several rows; else 0
  int advance;   ///< the bytes of a vector that hold whole cells
  u8 table[64];  ///< where each byte of a vector comes from
  Pieces pieces;
};

struct FlipSquaresArguments : BlocksArguments {
  bool streams;       ///< and then a thread's scratch has a line for each row of a block
  bool fetches_rows;  ///< the input's rows lie apart, so they are prefetched one by one
  Offsets<> ahead;    ///< from a band to what is worth prefetching
};

/// The input's rows that are read side by side. They give a row of the output at least two lines.
RJ_FN constexpr int band_columns(int element_bytes, int side, int vector_bytes) {
  const int padded = power_of_two_from(element_bytes);
  return side * padded < vector_bytes ? side : (padded == element_bytes ? 128 : 256) / padded;
}

struct FlipWovenArguments {
  Ends ends;
  i64 tasks;
  bool streams;
  i64 stride;
  i64 plane_stride;
  Axis channels;        ///< rows that share the lines of their input, and so take turns within a piece
  i64 ahead;            ///< from a piece's input to what is worth prefetching
  int fetched_vectors;  ///< of each plane, for one that is written
  Pieces pieces;
};

/// What the threads share that walk one array's tiles in order.
struct Chain {
  i64 tiles;
  i64* tickets;   ///< starts at zero
  u8* published;  ///< a flag for each tile; starts at zero
  u8* totals;     ///< `total_bytes` for each tile
  i64 total_bytes;
};

/// A piece is some steps along the axis, each a run of elements. Where a vector holds a whole step, the steps of a
/// piece make one run.
struct HostScanArguments {
  const u8* in;
  u8* out;
  ScanStart start;
  i64 tasks;
  bool streams;
  int row_elements;  ///< if a vector holds whole rows; else 0
  i64 width;         ///< of a run, if a piece's size counts steps; else 0, and the size is the width
  i64 steps;         ///< of a piece, if its size is its width
  Offsets<> step;
  Offsets<> element;
  i64 ahead;          ///< from what is read to what is worth prefetching
  int fetched_bytes;  ///< for a pack whose elements lie apart
  i64 tiles_a_line;   ///< in a chain
  Chain chain;        ///< has no tiles if the pieces are independent
  Pieces pieces;
};

/// The elements that a scan takes at once: a vector of them, but at most two once they are widened; or a whole step.
RJ_FN constexpr int scan_lanes(int vector_bytes, int element_bytes, int value_bytes, int columns = 1) {
  return greater(lesser(vector_bytes / element_bytes, 2 * vector_bytes / value_bytes), power_of_two_from(columns));
}

/// Of the sums that one step of a piece hands to the next.
inline constexpr int most_strip_bytes = 8192;
inline constexpr int most_chained_step_bytes = 8192;

struct HostRunsArguments {
  RunArrays runs;
  i64 tile_records;
  bool streams;
  Chain chain;
};

/// A tile is a multiple of the least.
inline constexpr int least_tile_records = 512;
inline constexpr int most_tile_records = 1 << 17;

// ---- On a GPU

inline constexpr int block_threads = 256;
inline constexpr int block_warps = block_threads / 32;

template <int Rank = max_axes>
struct FlipWordsArguments {
  Ends ends;
  i64 words;
  Axes<Rank> axes;
};

RJ_FN constexpr int words_a_thread(int word_bytes) { return word_bytes == 16 ? 4 : 8; }

inline constexpr int flip_tile_bytes = 8192;
inline constexpr int flip_tile_axes = 14;
inline constexpr int flip_tile_blocks = 3;
inline constexpr int flip_tile_shared_bytes = 5 * (flip_tile_bytes + 16);

RJ_FN constexpr int transposed_side(int word_bytes) { return word_bytes <= 4 ? 64 : 32; }
/// In words: a bank more than the side.
RJ_FN constexpr int transposed_pitch(int word_bytes) {
  return transposed_side(word_bytes) + greater(1, 4 / word_bytes);
}

struct FlipTilesArguments {
  Ends ends;      ///< as in FlipRowsArguments
  const u8* low;  ///< the memory that the input spans
  const u8* high;
  bool reversed;
  int first_source;  ///< where a whole tile's first byte comes from
  Axes<flip_tile_axes> within;
  Pieces tiles;
};

/// Scratch for a look-back: the ticket counter on a line of its own, then a word for each 4 bytes of each tile's state.
inline constexpr int ticket_words = 16;

struct ClearArguments {
  u64* words;
  i64 count;
};

/// No tile is longer than half of this, so a longer row is as good as one of this length.
inline constexpr int longest_period = 1 << 16;
inline constexpr int scan_rows_shared_bytes = 512;

/// The rows lie end to end in one flat index.
struct ScanRowsArguments {
  const u8* in;
  u8* out;
  ScanStart start;
  i64 elements;
  int tile_elements;
  u64* chain;      ///< null if every tile starts a row
  Divisor period;  ///< the lesser of a row's length and longest_period
  Axis along;
  Axes<> rows;
};

inline constexpr int column_steps = 8;

struct ScanColumnsArguments {
  const u8* in;
  u8* out;
  ScanStart start;
  Axis along;
  i64 columns;
  int width_shift;  ///< the logarithm of a block's columns
  i64 segment_steps;
  u8* totals;  ///< of each segment and column
  bool totals_only;
  Axes<> across;
};

/// Each thread of a tile gets one record for each of these words of 32 bits that its warp has.
RJ_FN constexpr int run_words_a_warp(bool staged, int fields, int record_bytes) {
  if (staged) return 128 / record_bytes;
  return fields == 0 ? 1 : 16;
}

/// A list of 2 bytes a record for each warp, for up to 32 words at a time; then the tile between its neighbours.
RJ_FN constexpr int run_list_bytes(int words) { return 2 * block_threads * lesser(words, 32); }
inline constexpr int run_margin_bytes = 128;
inline constexpr int run_header_bytes = 256;

struct GpuRunsArguments {
  RunArrays runs;  ///< with no values, if another kernel moves them
  u64* chain;
};

}  // namespace rudajit::arrays
