// Tiles in shared memory, and the blocks of 16 x 16 that a warp holds of them.
#pragma once

#include "cuda/delta_rule/layout.hpp"
#include "cuda/lanes.cuh"
#include "cuda/values.cuh"

namespace rudajit::cuda {

RJ_FN int own_lane() { return static_cast<int>(threadIdx.x % warp_size); }

/// A lane's sums in a block are 8 floats. As an operand, word i holds sums 2i and 2i + 1.
inline constexpr int block_sums = 8;
RJ_FN int row_of_sum(int index) { return own_lane() / 4 + index / 2 % 2 * 8; }
RJ_FN int column_of_sum(int index) {
  return index / block_sums * 16 + own_lane() % 4 * 2 + index % 2 + index / 4 % 2 * 8;
}

template <class Half>
RJ_FN Words<4> round_block(const float* sums) {
  return Values<Half, block_sums>::of([&](int i) { return sums[i]; }).words;
}

template <class Half>
RJ_FN float value_in_block(const Words<4>& block, int index) {
  return Values<Half, block_sums>{block}[index];
}

/// sums += a b'.
template <class Half>
RJ_FN void multiply_blocks(float* sums, const Words<4>& a, const Words<4>& b) {
  ptx::mma<Half>(sums, a.word, b.word[0], b.word[2]);
  ptx::mma<Half>(sums + 4, a.word, b.word[1], b.word[3]);
}

template <int Span>
struct Tile {
  u8* data;

  /// The piece that starts at a column which is a multiple of 8.
  [[nodiscard]] RJ_FN u8* at(u32 row, u32 column) const {
    return data + ((column / panel_columns * Span + row) * panel_row_bytes + (column / 8 % 8 ^ row % 8) * 16);
  }
  [[nodiscard]] RJ_FN Words<4>& piece(int row, int column) const {
    return *reinterpret_cast<Words<4>*>(at(row, column));
  }

  /// Blocks are named by their first row and column, divided by 16. This is at() for a piece of one, in a form that
  /// leaves a lane four offsets to keep, and constants.
  [[nodiscard]] RJ_FN u8* in_block(u32 row, u32 column, u32 own_row, u32 own_piece) const {
    const u32 own = own_row * panel_row_bytes + (own_piece ^ own_row % 8) * 16;
    return data + (own ^ column % 4 * 32) + (column / 4 * Span + 16 * row) * panel_row_bytes;
  }

  [[nodiscard]] RJ_FN Words<4> block(int row, int column) const {
    return ptx::load_matrices(in_block(row, column, own_lane() % 16, own_lane() / 16));
  }
  [[nodiscard]] RJ_FN Words<4> transposed_block(int row, int column) const {
    const int lane = own_lane();
    return ptx::load_matrices_transposed(in_block(row, column, lane % 8 + lane / 16 * 8, lane / 8 % 2));
  }

  RJ_FN void store_block(int row, int column, const Words<4>& block) const {
    RJ_UNROLL
    for (int i = 0; i < 4; ++i) {
      u8* piece = in_block(row, column, own_lane() / 4, i / 2) + i % 2 * 8 * panel_row_bytes;
      reinterpret_cast<u32*>(piece)[own_lane() % 4] = block.word[i];
    }
  }
  RJ_FN void store_transposed_block(int row, int column, const Words<4>& block) const {
    store_block(row, column,
                {ptx::transpose_matrix(block.word[0]), ptx::transpose_matrix(block.word[2]),
                 ptx::transpose_matrix(block.word[1]), ptx::transpose_matrix(block.word[3])});
  }

  /// Threads threads move `rows` by `columns` of a caller's array, in whole lines where it is aligned. Fetching is
  /// asynchronous, and fills the rest of the tile with zeros. A thread has the same pieces in both directions.
  template <int Width, int Threads, bool Fetches>
  RJ_FN void move(const Matrix& matrix, int rows, int columns, int thread) const {
    constexpr int row_step = Threads / 8;
    constexpr int panels = divide_up(Width, panel_columns);
    const bool aligned = matrix.column_stride == 1 && matrix.row_stride % 8 == 0 && columns % 8 == 0 &&
                         reinterpret_cast<u64>(matrix.data) % 16 == 0;
    if (aligned) {
      u16* line = matrix.at<types::float16>(thread / 8, thread % 8 * 8);
      RJ_UNROLL
      for (int i = 0; i < Span / row_step; ++i, line += row_step * matrix.row_stride) {
        RJ_UNROLL
        for (int panel = 0; panel < panels; ++panel) {
          const int row = i * row_step + thread / 8;
          const int column = panel * panel_columns + thread % 8 * 8;
          if (row >= rows || column >= columns) {
            if (Fetches) piece(row, column) = {};
          } else if (Fetches) {
            ptx::copy_async(at(row, column), line + panel * panel_columns);
          } else {
            *reinterpret_cast<Words<4>*>(line + panel * panel_columns) = piece(row, column);
          }
        }
      }
      return;
    }
    RJ_LOOP
    for (int i = 0; i < Span / row_step * panels; ++i) {
      const int row = i / panels * row_step + thread / 8;
      const int column = i % panels * panel_columns + thread % 8 * 8;
      const int count = row < rows ? columns - column : 0;
      u16* value = matrix.at<types::float16>(row, column);
      Words<4> words = Fetches ? Words<4>{} : piece(row, column);
      RJ_UNROLL
      for (int j = 0; j < 8; ++j, value += matrix.column_stride) {
        if (Fetches && j < count) words.word[j / 2] |= u32{*value} << (j % 2 * 16);
        if (!Fetches && j < count) *value = static_cast<u16>(words.word[j / 2] >> (j % 2 * 16));
      }
      if (Fetches) piece(row, column) = words;
    }
  }
};

/// The first index below `count` that fits, or `count`. All lanes of a warp call it.
template <class Fits>
RJ_FN int first_that_fits(int count, const Fits& fits) {
  int found = count;
  RJ_LOOP
  for (int index = own_lane(); index < count; index += warp_size) {
    if (fits(index)) found = lesser(found, index);
  }
  return across_lanes(found, [](int a, int b) { return lesser(a, b); });
}

}  // namespace rudajit::cuda
