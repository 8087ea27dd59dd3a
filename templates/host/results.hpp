// Where every matmul's sums leave the kernel, a tile of Rows rows by Strips strips at a time.
#pragma once

#include "common/epilogue.hpp"
#include "host/arguments.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

template <int Strips, int Rows, class Epilogue, int Operands>
class Results {
 public:
  using Tile = Floats[Rows][Strips];

  /// Asks early for the lines of a tile's results and operands, which often lie in another core's cache.
  static RJ_FN void prefetch(const MatmulArguments& arguments, int strip, int first_row) {
    const Window window(arguments, strip, first_row);
    window.template prefetch<true>(arguments.out);
    RJ_UNROLL
    for (int i = 0; i < Operands; ++i) window.template prefetch<false>(arguments.operands->stacks[i]);
  }

  /// Spoils `sums`. Their padding is dropped.
  __attribute__((noinline)) static void write(const MatmulArguments& arguments, int strip, int first_row, Tile& sums) {
    const Window window(arguments, strip, first_row);
    if (arguments.bias.data != nullptr) {
      Floats bias[Strips];
      load_values(arguments.bias, 0, window.column, window.columns, bias);
#pragma nounroll
      for (auto& row : sums) {
        for (int s = 0; s < Strips; ++s) row[s] += bias[s];
      }
    }
    if constexpr (!same_type<Epilogue, expression::epilogue::none>) {
      Tile operands[greater(Operands, 1)];
#pragma nounroll
      for (int i = 0; i < Operands; ++i) window.read(arguments.operands->stacks[i], operands[i]);
      finish(reinterpret_cast<float*>(sums), reinterpret_cast<const float*>(operands));
    }
    window.write(arguments.out, sums);
  }

 private:
  static constexpr int tile_values = Rows * Strips * lanes;

  /// A tile's part of any array that has the results' shape.
  struct Window {
    RJ_FN Window(const MatmulArguments& arguments, int strip, int first_row)
        : list(arguments.rows.from(first_row)),
          rows(lesser(Rows, list.count)),
          column(strip * lanes),
          columns(arguments.weight.rows) {}

    [[nodiscard]] RJ_FN bool has_all_columns() const { return column + Strips * lanes <= columns; }

    template <bool ForWriting>
    RJ_FN void prefetch(const Stack& stack) const {
      if (stack.first.column_stride != 1) return;
      const int step = lanes * size_of(stack.first.element);
#pragma nounroll
      for (int r = 0; r < rows; ++r) {
        const u8* first = address_of(list[r].in(stack), column);
        RJ_UNROLL
        for (int s = 0; s < Strips; s += line_bytes / vector_bytes) __builtin_prefetch(first + s * step, ForWriting);
      }
    }

    RJ_FN void read(const Stack& stack, Tile& tile) const {
      if (rows < Rows || !has_all_columns()) __builtin_memset(tile, 0, sizeof tile);
      for_each_vector(
          stack,
          [&]<class Type>(Type, const void* from, int r, int s)
              RJ_INLINE { tile[r][s] = widen<Type>(load<StoredVector<Type>>(from)); },
          [&](const Matrix& row, int r, int s) RJ_INLINE {
            load_values(row, 0, column + s * lanes, columns, reinterpret_cast<Floats(&)[1]>(tile[r][s]));
          });
    }

    RJ_FN void write(const Stack& stack, const Tile& tile) const {
      for_each_vector(
          stack, [&]<class Type>(Type, void* to, int r, int s) RJ_INLINE { store(to, narrow<Type>(tile[r][s])); },
          [&](const Matrix& row, int r, int s)
              RJ_INLINE { store_values(row, 0, column + s * lanes, columns, tile[r][s]); });
    }

    /// Calls `whole(type, address, r, s)` if every vector lies whole in memory, and else `other(row, r, s)`.
    template <class Whole, class Other>
    RJ_FN void for_each_vector(Stack stack, const Whole& whole, const Other& other) const {
      if (stack.first.column_stride == 1 && has_all_columns()) [[likely]] {
        with_element(stack.first.element, [&]<class Type>(Type type) RJ_INLINE {
#pragma nounroll
          for (int r = 0; r < rows; ++r) {
            auto* first = list[r].in(stack).template at<Type>(0, column);
            RJ_UNROLL
            for (int s = 0; s < Strips; ++s) whole(type, first + s * lanes, r, s);
          }
        });
        return;
      }
#pragma nounroll
      for (int i = 0; i < rows * Strips; ++i) {
        if (column + i % Strips * lanes < columns) other(list[i / Strips].in(stack), i / Strips, i % Strips);
      }
    }

    RowList list;
    int rows;
    int column;
    int columns;
  };

  /// Several vectors go through the expression side by side, since each step of one waits for the last.
  static RJ_FN void finish(float* __restrict y, const float* __restrict operands) {
    constexpr int side_by_side = Rows * Strips % 4 == 0 ? 4 : 2 - Rows * Strips % 2;
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"
#pragma clang loop unroll(disable) interleave_count(side_by_side)
    for (int at = 0; at < tile_values; ++at) {
      OperandValues<Operands> own{};
      for (int i = 0; i < Operands; ++i) own.value[i] = operands[i * tile_values + at];
      y[at] = Epilogue::template of<float>(y[at], own);
    }
#pragma clang diagnostic pop
  }
};

}  // namespace rudajit::host
