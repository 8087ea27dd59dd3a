// Where every matmul's sums leave the kernel.
#pragma once

#include "host/arguments.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

/// Asks early for the lines that results will go to, which often lie in another core's cache.
RJ_FN void prefetch_results(const MatmulArguments& arguments, i64 strip, int strips, int first_row, int rows) {
  if (arguments.out.first.column_stride != 1) return;
#pragma nounroll
  for (int row = first_row; row < lesser(first_row + rows, arguments.rows.count); ++row) {
    const Matrix out = arguments.rows[row].in(arguments.out);
    const u8* first = address_of(out, strip * lanes);
#pragma nounroll
    for (int at = 0; at < strips * lanes * size_of(out.element); at += line_bytes) __builtin_prefetch(first + at, 1);
  }
}

/// Writes `rows` rows of a strip, with bias. Their sums are `stride` vectors apart. Padding is dropped.
__attribute__((noinline)) inline void write_results(const MatmulArguments& arguments, int strip, int first_row,
                                                    int rows, const Floats* sums, int stride) {
  const Stack out = arguments.out;
  const RowList list = arguments.rows;
  const int column = strip * lanes;
  const int columns = arguments.weight.rows;
  Floats bias[1] = {};
  if (arguments.bias.data != nullptr) load_values(arguments.bias, 0, column, columns, bias);
  const int end = lesser(first_row + rows, list.count);
#pragma nounroll
  for (int row = first_row; row < end; ++row, sums += stride) {
    store_values(list[row].in(out), 0, column, columns, *sums + bias[0]);
  }
}

}  // namespace rudajit::host
