// The plain matmul that generated kernels are checked against: Format::decode, and sums in f64.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rudajit/format.hpp"

namespace rudajit::support {

/// The error bounds hold over at least this many outputs.
inline constexpr std::int64_t pooled_outputs = 2048;

/// A weight of [n, k], as a file holds it.
struct BlockMatrix {
  std::span<const std::byte> blocks;
  Format format;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool big_endian = false;
};

/// x of [M, k] by the weight rows in `columns` gives [M, columns.size()].
std::vector<double> reference_matmul(std::span<const float> x, const BlockMatrix& w,
                                     std::span<const std::int64_t> columns);

/// The relative L2 error of all that was added. NaN after any NaN, so compare with `error <= bound`.
class RelativeError {
 public:
  void add(double got, double expected);
  /// Adds row[columns[i]] against expected[i].
  void add(std::span<const float> row, std::span<const std::int64_t> columns, std::span<const double> expected);
  [[nodiscard]] double value() const;

 private:
  double squared_error_ = 0;
  double squared_expected_ = 0;
};

}  // namespace rudajit::support
