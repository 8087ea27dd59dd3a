// The data of a timing, the answers expected from it, and how often to repeat a call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "rudajit/operations.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::timing {

/// Of a weight: n rows of k values.
struct Shape {
  std::int64_t n = 0;
  std::int64_t k = 0;
};

enum class Hardware : std::uint8_t { cpu, gpu, simulator };

/// What the calls run on, as far as it decides how to time them.
struct Rig {
  static Rig of(std::string_view device_name, int cpu_threads);

  Hardware hardware = Hardware::cpu;
  std::int64_t footprint_bytes = 0;  ///< what the copies of a weight take together, so that no cache holds them
};

/// Rows of Gaussian values that `dtype` holds exactly. A call on M rows takes the first M.
class Activations {
 public:
  Activations(DType dtype, std::int64_t rows, std::int64_t width, std::uint64_t seed);

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::span<const float> row(std::int64_t index) const;
  /// All rows, in this type or in a wider one.
  [[nodiscard]] std::vector<std::byte> bytes(DType as) const;

 private:
  [[nodiscard]] std::size_t start_of(std::int64_t row) const;

  DType dtype_;
  std::int64_t rows_;
  std::int64_t width_;
  std::vector<float> pool_;  ///< each row is a window on it
};

/// Results in f64, for a sample of columns and a few rows below each row count.
class Expected {
 public:
  Expected(const Activations& x, const support::BlockMatrix& w, std::span<const std::int64_t> row_counts);

  /// The rows that error() reads.
  [[nodiscard]] std::span<const std::int64_t> rows_below(std::int64_t count) const;
  [[nodiscard]] double error(std::int64_t count, const std::function<std::vector<float>(std::int64_t)>& read_row) const;

 private:
  std::vector<std::int64_t> rows_;
  std::vector<std::int64_t> columns_;
  std::vector<double> values_;
};

/// error_bound(), doubled where a weight has too few rows to give the outputs that the bound is stated over.
double allowed_error(Shape shape, Precision precision, DType dtype);

/// Past this many rows a CPU is bound by arithmetic, and its weights may stay in the cache.
inline constexpr std::int64_t most_streaming_rows = 8;

/// The calls that are timed together. Call i takes copy i % copies of the weight.
struct Batch {
  std::int64_t rows = 1;
  int copies = 1;
  int calls = 1;
};

Batch plan_batch(const Rig& rig, const support::BlockMatrix& w, DType dtype, std::int64_t rows);

/// What a call must move at least, and compute.
double bytes_of_call(const support::BlockMatrix& w, DType dtype, std::int64_t rows);
double operations_of_call(Shape shape, std::int64_t rows);

}  // namespace rudajit::timing
