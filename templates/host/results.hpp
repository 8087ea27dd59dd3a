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
  static RJ_FN void prefetch(const MatmulArguments& arguments, Part strips, int first_row) {
    const Window window(arguments, strips, first_row);
    window.template prefetch<true>(arguments.out);
    RJ_UNROLL
    for (int i = 0; i < Operands; ++i) window.template prefetch<false>(arguments.operands->stacks[i]);
  }

  /// Spoils `sums`. What they have beyond the rows, or from `strips.end` on, is dropped.
  __attribute__((noinline)) static void write(const MatmulArguments& arguments, Part strips, int first_row,
                                              Tile& sums) {
    const Window window(arguments, strips, first_row);
    if (arguments.bias.data != nullptr) {
      Floats bias[Strips];
      load_values(arguments.bias, 0, window.column, window.columns, bias);
#pragma nounroll
      for (auto& row : sums) {
        for (int s = 0; s < Strips; ++s) row[s] += bias[s];
      }
    }
    if constexpr (!same_type<Epilogue, expression::epilogue::none>) {
      Tile copies[greater(Operands, 1)];
      RowStarts operands[greater(Operands, 1)];
      RJ_UNROLL
      for (int i = 0; i < Operands; ++i) {
        const Stack& stack = arguments.operands->stacks[i];
        if (!window.find_rows(stack, copies[i], operands[i])) window.read(stack, copies[i]);
      }
      RowStarts results;
      const bool in_place = window.find_rows(arguments.out, sums, results);
      finish(sums, operands, results);
      if (in_place) return;
    }
    window.write(arguments.out, sums);
  }

 private:
  using RowStarts = float* [Rows];

  /// A tile's part of any array that has the results' shape.
  struct Window {
    RJ_FN Window(const MatmulArguments& arguments, Part strips, int first_row)
        : list(arguments.rows.from(first_row)),
          rows(lesser(Rows, list.count)),
          column(strips.first * lanes),
          columns(lesser(strips.end * lanes, arguments.weight.rows)) {}

    [[nodiscard]] RJ_FN bool is_whole(const Stack& stack) const {
      return stack.first.column_stride == 1 && column + Strips * lanes <= columns;
    }

    template <bool ForWriting>
    RJ_FN void prefetch(const Stack& stack) const {
      if (stack.first.column_stride != 1) return;
      const int step = lanes * size_of(stack.first.element);
#pragma nounroll
      for (int r = 0; r < rows; ++r) {
        const u8* first = address_of(list[r].in(stack), column);
        RJ_UNROLL
        for (int s = 0; s < Strips; s += line_bytes / vector_bytes) {
          if (s == 0 || column + s * lanes < columns) __builtin_prefetch(first + s * step, ForWriting);
        }
      }
    }

    /// True where the array's own rows will do, as they are whole and f32. Otherwise it gives the stand-in's.
    RJ_FN bool find_rows(Stack stack, Tile& stand_in, RowStarts& starts) const {
      const bool own = rows == Rows && is_whole(stack) && stack.first.element == Element::float32;
      RJ_UNROLL
      for (int r = 0; r < Rows; ++r) {
        starts[r] =
            own ? list[r].in(stack).template at<types::float32>(0, column) : reinterpret_cast<float*>(stand_in[r]);
      }
      return own;
    }

    RJ_FN void read(const Stack& stack, Tile& tile) const {
      if (rows < Rows || !is_whole(stack)) __builtin_memset(tile, 0, sizeof tile);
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
      if (is_whole(stack)) [[likely]] {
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

  /// Several vectors go through the expression side by side, since each step of one waits for the last. An operand may
  /// be the results themselves, but no pass reads what another writes.
  static RJ_FN void finish(const Tile& sums, const RowStarts* operands, const RowStarts& results) {
    constexpr int side_by_side = Rows == 1 ? 4 : Rows == 2 ? 2 : 1;
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"
#pragma clang loop unroll(disable) vectorize(assume_safety) interleave_count(side_by_side)
    for (int at = 0; at < Strips * lanes; ++at) {
      float y[Rows];
      RJ_UNROLL
      for (int r = 0; r < Rows; ++r) {
        OperandValues<Operands> own{};
        for (int i = 0; i < Operands; ++i) own.value[i] = operands[i][r][at];
        y[r] = Epilogue::template of<float>(reinterpret_cast<const float*>(sums[r])[at], own);
      }
      RJ_UNROLL
      for (int r = 0; r < Rows; ++r) results[r][at] = y[r];
    }
#pragma clang diagnostic pop
  }
};

}  // namespace rudajit::host
