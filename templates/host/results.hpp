// Where every matmul's sums leave the kernel.
#pragma once

#include "host/arguments.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

/// Asks early for the lines that results will go to, which often lie in another core's cache.
RJ_FN void prefetch_results(const MatmulArguments& arguments, i64 strip, int strips, int first_row, int rows) {
  const Matrix& out = arguments.out;
  if (out.column_stride != 1) return;
  const int size = out.element == Element::float32 ? 4 : 2;
#pragma nounroll
  for (int row = first_row; row < lesser(first_row + rows, arguments.rows); ++row) {
    const u8* first = static_cast<const u8*>(out.data) + (row * out.row_stride + strip * lanes) * size;
#pragma nounroll
    for (int at = 0; at < strips * lanes * size; at += line_bytes) __builtin_prefetch(first + at, 1);
  }
}

/// Writes `rows` rows of a strip, with bias. Their sums are `stride` vectors apart. Padding is dropped.
__attribute__((noinline)) inline void write_results(const MatmulArguments& arguments, int strip, int first_row,
                                                    int rows, const Floats* sums, int stride) {
  const Matrix out = arguments.out;
  const int column = strip * lanes;
  const int columns = arguments.weight.rows;
  Floats bias[1] = {};
  if (arguments.bias.data != nullptr) load_values(arguments.bias, 0, column, columns, bias);
  const int end = lesser(first_row + rows, arguments.rows);
#pragma nounroll
  for (int row = first_row; row < end; ++row, sums += stride) store_values(out, row, column, columns, *sums + bias[0]);
}

}  // namespace rudajit::host
