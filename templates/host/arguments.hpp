// What the CPU's GGUF kernels are launched with. Both the kernels and their planning read this file.
#pragma once

#include "common/stack.hpp"
#include "common/status.hpp"
#include "host/record.hpp"

namespace rudajit::host {

struct PackedMatrix {
  u8* data;
  i64 strip_bytes;
  int rows;
  int width;
  int strips;
  bool bundled;  ///< see strip_chunk.hpp

  [[nodiscard]] constexpr int chunks() const { return divide_up(width, chunk_values); }
  [[nodiscard]] constexpr int values_of(int chunk) const { return lesser(chunk_values, width - chunk * chunk_values); }
  [[nodiscard]] constexpr int units_of(int chunk) const { return divide_up(values_of(chunk), unit_values); }
};

struct Part {
  /// One of `parts` nearly equal parts of 0 to `count`.
  static constexpr Part of(i64 index, i64 parts, i64 count) {
    return {static_cast<int>(index * count / parts), static_cast<int>((index + 1) * count / parts)};
  }

  int first;
  int end;
};

/// A row of a Stack.
struct RowPlace {
  [[nodiscard]] RJ_FN Matrix in(const Stack& stack) const {
    Matrix one = stack.first;
    const i64 offset = matrix * stack.stride + row * one.row_stride;
    one.data = static_cast<u8*>(one.data) + offset * (one.element == Element::float32 ? 4 : 2);
    return one;
  }

  /// On to the next row, where a matrix has `rows`.
  constexpr void advance(int rows) {
    if (++row < rows) return;
    row = 0;
    ++matrix;
  }

  int matrix;
  int row;
};

/// The rows that a task works on: `places` from `first` on, or without them the first matrix's rows from `first` on.
struct RowList {
  [[nodiscard]] constexpr RowPlace operator[](int index) const {
    return places == nullptr ? RowPlace{0, first + index} : places[first + index];
  }

  [[nodiscard]] constexpr RowList from(int index) const {
    return {places, first + index, count - index, padded - index};
  }

  const RowPlace* places;
  int first;
  int count;
  int padded;  ///< to whole tiles, with rows of zeros
};

/// For packing and for the way back.
struct PackArguments {
  u8* blocks;
  i64 row_bytes;
  PackedMatrix weight;  ///< the first of `matrices`, which follow one another
  i64 matrices;
  i64 strips_per_task;
};

/// Whether it is the columns that lie in one piece, and not the rows.
RJ_FN bool is_transposed(const Matrix& matrix) { return matrix.row_stride == 1 && matrix.column_stride != 1; }

/// Results that are written whole, and how their writing is shared out.
struct Output {
  Stack stack;
  int matrices;
  int rows;
  int width;
  int tasks;
  bool streams;  ///< past the cache
};

struct DequantizeArguments {
  PackedMatrix weight;
  Output out;
};

struct GatherArguments {
  PackedMatrix weight;
  rudajit::Indices indices;
  Output out;
  Status status;
};

struct ElementwiseArguments {
  Stack x;
  const float* weights;
  Output out;
  bool weight_of_each_row = false;  ///< and not of each column: the arrays are the caller's, transposed
};

struct PrepareArguments {
  Stack x;
  RowList rows;
  u8* records;
  int width;
  int tasks;
  int sum_factor;  ///< sums of bytes are stored as integers times this; as floats where it is 0
  int most_mean;   ///< see ByteScheme
};

struct MatmulArguments {
  PackedMatrix weight;
  const u8* records;
  Stack out;
  RowList rows;
  Part panels;  ///< to compute; the direct kernel's are single strips
  int prefetch_bytes;
  Matrix bias;
  const EpilogueOperands* operands;
};

/// More rows than this go to the panel kernel, all with the same default choices.
inline constexpr int most_direct_rows = 8;

/// A panel task's scratch holds its strips' chunk, decoded, and then its running sums. In vectors:
inline constexpr int panel_strip_vectors = chunk_values;

}  // namespace rudajit::host
