// Where every matmul's sums leave the kernel.
#pragma once

#include "common/epilogue.hpp"
#include "host/arguments.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

template <class Epilogue, int Operands>
struct Results {
  /// Asks early for the lines of results and operands, which often lie in another core's cache.
  static RJ_FN void prefetch(const MatmulArguments& arguments, i64 strip, int strips, int first_row, int rows) {
#pragma nounroll
    for (int row = first_row; row < lesser(first_row + rows, arguments.rows.count); ++row) {
      const RowPlace place = arguments.rows[row];
      prefetch_row<true>(place.in(arguments.out), strip, strips);
      for (int i = 0; i < Operands; ++i) prefetch_row<false>(place.in(arguments.operands->stacks[i]), strip, strips);
    }
  }

  /// Writes `rows` rows of some strips. A row's sums are neighbours, and the next row's lie `stride` vectors on.
  /// Padding is dropped.
  __attribute__((noinline)) static void write(const MatmulArguments& arguments, int strip, int strips, int first_row,
                                              int rows, const Floats* sums, int stride) {
    const int columns = arguments.weight.rows;
    const int end = lesser(first_row + rows, arguments.rows.count);
#pragma nounroll
    for (int row = first_row; row < end; ++row, sums += stride) {
      const RowPlace place = arguments.rows[row];
      const Matrix out = place.in(arguments.out);
      Matrix operands[Operands + 1];
      for (int i = 0; i < Operands; ++i) operands[i] = place.in(arguments.operands->stacks[i]);
#pragma nounroll
      for (int s = 0; s < strips; ++s) {
        const int column = (strip + s) * lanes;
        Floats bias[1] = {};
        if (arguments.bias.data != nullptr) load_values(arguments.bias, 0, column, columns, bias);
        store_values(out, 0, column, columns, finish(sums[s] + bias[0], operands, column, columns));
      }
    }
  }

 private:
  template <bool ForWriting>
  static RJ_FN void prefetch_row(const Matrix& row, i64 strip, int strips) {
    if (row.column_stride != 1) return;
    const u8* first = address_of(row, strip * lanes);
#pragma nounroll
    for (int at = 0; at < strips * lanes * size_of(row.element); at += line_bytes) {
      __builtin_prefetch(first + at, ForWriting);
    }
  }

  static RJ_FN Floats finish(Floats sums, const Matrix* operands, int column, int columns) {
    if constexpr (same_type<Epilogue, expression::epilogue::none>) return sums;
    float a[Operands + 1][lanes];
    for (int i = 0; i < Operands; ++i) {
      Floats values[1];
      load_values(operands[i], 0, column, columns, values);
      store(a[i], values[0]);
    }
    float y[lanes];
    store(y, sums);
    // Left as a loop, it is vectorised whole.
#pragma nounroll
    for (int lane = 0; lane < lanes; ++lane) {
      OperandValues<Operands> own{};
      for (int i = 0; i < Operands; ++i) own.value[i] = a[i][lane];
      y[lane] = Epilogue::template of<float>(y[lane], own);
    }
    return load<Floats>(y);
  }
};

}  // namespace rudajit::host
