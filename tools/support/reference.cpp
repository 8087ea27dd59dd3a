#include "tools/support/reference.hpp"

#include <cmath>

namespace rudajit::support {
namespace {

double dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < a.size(); ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

}  // namespace

std::vector<double> reference_matmul(std::span<const float> x, const BlockMatrix& w,
                                     std::span<const std::int64_t> columns) {
  const std::size_t rows = x.size() / w.k;
  const std::size_t row_bytes = w.k / w.format.block_values() * w.format.block_bytes();
  std::vector<double> out(rows * columns.size());
#ifndef __SANITIZE_THREAD__  // which cannot see libgomp's barriers
#pragma omp parallel
#endif
  {
    std::vector<float> weights(w.k);
#pragma omp for
    for (std::size_t column = 0; column < columns.size(); ++column) {
      w.format.decode(w.blocks.subspan(columns[column] * row_bytes, row_bytes), w.big_endian, weights);
      for (std::size_t row = 0; row < rows; ++row) {
        out[row * columns.size() + column] = dot(x.subspan(row * w.k, w.k), weights);
      }
    }
  }
  return out;
}

void RelativeError::add(double got, double expected) {
  squared_error_ += (got - expected) * (got - expected);
  squared_expected_ += expected * expected;
}

void RelativeError::add(std::span<const float> row, std::span<const std::int64_t> columns,
                        std::span<const double> expected) {
  for (std::size_t i = 0; i < columns.size(); ++i) add(row[columns[i]], expected[i]);
}

double RelativeError::value() const { return squared_error_ == 0 ? 0 : std::sqrt(squared_error_ / squared_expected_); }

}  // namespace rudajit::support
