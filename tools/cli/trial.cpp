#include "tools/cli/trial.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/statistics.hpp"

namespace rudajit::cli {
namespace {

constexpr std::int64_t least_checked_rows = 4;
constexpr std::size_t most_timings = 5;
constexpr double enough_seconds = 0.002;

/// How many parts of this size make up the outputs that a bound is stated over.
std::int64_t parts_to_pool(std::int64_t outputs) { return (support::pooled_outputs + outputs - 1) / outputs; }

double median_seconds(const Device& device, const std::function<void(Stream)>& call) {
  std::vector<double> seconds;
  while (seconds.size() < most_timings && std::reduce(seconds.begin(), seconds.end()) < enough_seconds) {
    seconds.push_back(device.time(call));
  }
  return support::median(seconds);
}

}  // namespace

Trial try_matmul(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, Precision precision,
                 DType dtype) {
  const Device device = weight.device();
  const std::int64_t x_row_bytes = blocks.k * size_of(dtype);
  const std::int64_t out_row_bytes = blocks.n * size_of(dtype);
  const Buffer x = device.allocate(rows * x_row_bytes);
  const Buffer out = device.allocate(rows * out_row_bytes);
  const auto call = [&](Stream stream) {
    matmul({x.get(), dtype, {rows, blocks.k}}, weight, {out.get(), dtype, {rows, blocks.n}},
           {.precision = precision, .stream = stream});
  };

  const std::vector<std::int64_t> columns = support::sample_indices(support::pooled_outputs, blocks.n, blocks.k);
  const std::vector<std::int64_t> checked_rows =
      support::sample_indices(std::max(least_checked_rows, parts_to_pool(std::ssize(columns))), rows, blocks.k);
  const std::vector<std::byte> nan_row(out_row_bytes, std::byte{0xFF});
  std::vector<float> checked_x;
  std::vector<std::vector<float>> checked_out;
  for (std::int64_t seed = 0; seed < parts_to_pool(std::ssize(columns) * std::ssize(checked_rows)); ++seed) {
    const std::vector<std::byte> x_bytes = support::to_bytes(support::gaussian(rows * blocks.k, seed), dtype);
    device.upload(x.get(), x_bytes);
    for (const std::int64_t row : checked_rows) device.upload(out.get() + row * out_row_bytes, nan_row);
    call({});
    device.synchronize();
    for (const std::int64_t row : checked_rows) {
      const auto values = support::to_floats(std::span(x_bytes).subspan(row * x_row_bytes, x_row_bytes), dtype);
      checked_x.insert(checked_x.end(), values.begin(), values.end());
      checked_out.push_back(support::from_device(device, out.get() + row * out_row_bytes, dtype, blocks.n));
    }
  }

  const std::vector<double> expected = support::reference_matmul(checked_x, blocks, columns);
  support::RelativeError error;
  for (std::size_t i = 0; i < checked_out.size(); ++i) {
    error.add(checked_out[i], columns, std::span(expected).subspan(i * columns.size()));
  }
  return {.error = error.value(), .seconds = median_seconds(device, call)};
}

}  // namespace rudajit::cli
