// Where every matmul's sums leave the kernel.
#pragma once

#include "host/arguments.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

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
