#include "tools/cli/trial.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/statistics.hpp"

namespace rudajit::cli {
namespace {

constexpr std::size_t most_timings = 5;
constexpr double enough_seconds = 0.002;

// Where a matrix's rows are much alike, as an embedding's are, the outputs of one activation row err together, and a
// few rows give a noisy figure. One that comes near the bound is therefore measured again, on many.
constexpr std::int64_t few_rows = 4;
constexpr std::int64_t many_rows = 128;
constexpr double near_the_bound = 0.8;

std::int64_t parts_to_reach(std::int64_t total, std::int64_t part) { return (total + part - 1) / part; }

class Multiplier {
 public:
  Multiplier(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, Precision precision,
             DType dtype)
      : weight_(weight), blocks_(blocks), rows_(rows), precision_(precision), dtype_(dtype) {}

  /// Over `least_rows` seeded activation rows or more, and over as many outputs as the bounds are stated for.
  [[nodiscard]] double error(std::int64_t least_rows) const {
    const std::vector<std::int64_t> columns = support::sample_indices(support::pooled_outputs, blocks_.n, blocks_.k);
    const std::int64_t wanted = std::max(least_rows, parts_to_reach(support::pooled_outputs, std::ssize(columns)));
    const std::vector<std::int64_t> checked_rows = support::sample_indices(wanted, rows_, blocks_.k);
    const std::vector<std::byte> nan_row(out_row_bytes_, std::byte{0xFF});
    std::vector<float> checked_x;
    std::vector<std::vector<float>> checked_out;
    for (std::uint64_t seed = 0; std::ssize(checked_out) < wanted; ++seed) {
      const std::vector<std::byte> x = support::to_bytes(support::gaussian(rows_ * blocks_.k, seed), dtype_);
      device_.upload(x_.get(), x);
      for (const std::int64_t row : checked_rows) device_.upload(out_.get() + row * out_row_bytes_, nan_row);
      call({});
      device_.synchronize();
      for (const std::int64_t row : checked_rows) {
        const auto values = support::to_floats(std::span(x).subspan(row * x_row_bytes_, x_row_bytes_), dtype_);
        checked_x.insert(checked_x.end(), values.begin(), values.end());
        checked_out.push_back(support::from_device(device_, out_.get() + row * out_row_bytes_, dtype_, blocks_.n));
      }
    }

    const std::vector<double> expected = support::reference_matmul(checked_x, blocks_, columns);
    support::RelativeError error;
    for (std::size_t i = 0; i < checked_out.size(); ++i) {
      error.add(checked_out[i], columns, std::span(expected).subspan(i * columns.size()));
    }
    return error.value();
  }

  /// Only after error(), which fills the activations and makes the call warm.
  [[nodiscard]] double median_seconds() const {
    std::vector<double> seconds;
    while (seconds.size() < most_timings && std::reduce(seconds.begin(), seconds.end()) < enough_seconds) {
      seconds.push_back(device_.time([this](Stream stream) { call(stream); }));
    }
    return support::median(seconds);
  }

 private:
  void call(Stream stream) const {
    matmul({x_.get(), dtype_, {rows_, blocks_.k}}, weight_, {out_.get(), dtype_, {rows_, blocks_.n}},
           {.precision = precision_, .stream = stream});
  }

  const Weight& weight_;
  const support::BlockMatrix& blocks_;
  std::int64_t rows_;
  Precision precision_;
  DType dtype_;
  Device device_ = weight_.device();
  std::int64_t x_row_bytes_ = blocks_.k * size_of(dtype_);
  std::int64_t out_row_bytes_ = blocks_.n * size_of(dtype_);
  Buffer x_ = device_.allocate(rows_ * x_row_bytes_);
  Buffer out_ = device_.allocate(rows_ * out_row_bytes_);
};

}  // namespace

Trial try_matmul(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, Precision precision,
                 DType dtype) {
  const Multiplier multiplier(weight, blocks, rows, precision, dtype);
  double error = multiplier.error(few_rows);
  if (error > near_the_bound * error_bound(precision, dtype)) error = multiplier.error(many_rows);
  return {.error = error, .seconds = multiplier.median_seconds()};
}

}  // namespace rudajit::cli
