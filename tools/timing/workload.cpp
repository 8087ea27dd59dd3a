#include "tools/timing/workload.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::timing {
namespace {

/// A prime, so that no two of this many rows start at the same place.
constexpr std::int64_t window_starts = 1'048'573;
constexpr std::int64_t window_step = 40'503;

/// Batches take long enough that the clock and the start of a graph do not count.
constexpr double least_cpu_operations = 2e9;
constexpr double least_gpu_calls = 16;
constexpr int most_calls = 1024;

}  // namespace

Rig Rig::of(std::string_view device_name, int cpu_threads) {
  // Several times a GPU's L2, or the threads' share of the last level.
  if (device_name.starts_with("cuda")) return {Hardware::gpu, 256 << 20};
  if (device_name.starts_with("sim")) return {Hardware::simulator, 0};
  return {Hardware::cpu, std::int64_t{std::max(256, 16 * cpu_threads)} << 20};
}

Activations::Activations(DType dtype, std::int64_t rows, std::int64_t width, std::uint64_t seed)
    : dtype_(dtype),
      rows_(rows),
      width_(width),
      pool_(support::to_floats(support::to_bytes(support::gaussian(window_starts + width, seed), dtype), dtype)) {}

std::size_t Activations::start_of(std::int64_t row) const { return row * window_step % window_starts; }

std::span<const float> Activations::row(std::int64_t index) const {
  return std::span(pool_).subspan(start_of(index), width_);
}

std::vector<std::byte> Activations::bytes(DType as) const {
  const std::vector<std::byte> pool = support::to_bytes(pool_, as);
  std::vector<std::byte> bytes;
  bytes.reserve(rows_ * width_ * size_of(as));
  for (std::int64_t index = 0; index < rows_; ++index) {
    const auto window = std::span(pool).subspan(start_of(index) * size_of(as), width_ * size_of(as));
    bytes.insert(bytes.end(), window.begin(), window.end());
  }
  return bytes;
}

Expected::Expected(const Activations& x, const support::BlockMatrix& w, std::span<const std::int64_t> row_counts)
    : columns_(support::sample_indices(support::pooled_outputs, w.n, w.format.gguf_id())) {
  std::set<std::int64_t> rows;
  for (const std::int64_t count : row_counts) {
    for (const std::int64_t row : support::sample_indices(3, count, w.format.gguf_id())) rows.insert(row);
  }
  rows_.assign(rows.begin(), rows.end());
  std::vector<float> values;
  for (const std::int64_t row : rows_) values.insert(values.end(), x.row(row).begin(), x.row(row).end());
  values_ = support::reference_matmul(values, w, columns_);
}

std::span<const std::int64_t> Expected::rows_below(std::int64_t count) const {
  return {rows_.begin(), std::ranges::lower_bound(rows_, count)};
}

double Expected::error(std::int64_t count, const std::function<std::vector<float>(std::int64_t)>& read_row) const {
  support::RelativeError error;
  std::span<const double> values = values_;
  for (const std::int64_t row : rows_below(count)) {
    error.add(read_row(row), columns_, values);
    values = values.subspan(columns_.size());
  }
  return error.value();
}

double allowed_error(Shape shape, Precision precision, DType dtype) {
  return error_bound(precision, dtype) * (shape.n < support::pooled_outputs ? 2 : 1);
}

double bytes_of_call(const support::BlockMatrix& w, DType dtype, std::int64_t rows) {
  return static_cast<double>(std::ssize(w.blocks) + rows * (w.n + w.k) * size_of(dtype));
}

double operations_of_call(Shape shape, std::int64_t rows) { return 2 * static_cast<double>(rows * shape.n * shape.k); }

Batch plan_batch(const Rig& rig, const support::BlockMatrix& w, DType dtype, std::int64_t rows) {
  if (rig.hardware == Hardware::simulator) return {.rows = rows};
  const bool gpu = rig.hardware == Hardware::gpu;

  // On a GPU, activations and results help to sweep the cache.
  const auto weight_bytes = static_cast<double>(w.blocks.size());
  const double spare_bytes = static_cast<double>(rig.footprint_bytes) - bytes_of_call(w, dtype, rows);
  const double copies =
      gpu || rows <= most_streaming_rows ? 1 + std::ceil(std::max(spare_bytes, 0.0) / weight_bytes) : 1;

  const double gpu_calls = rows <= 64 ? least_gpu_calls : 2;
  const double least_calls = gpu ? gpu_calls : least_cpu_operations / operations_of_call({w.n, w.k}, rows);
  const double calls = std::ceil(least_calls / copies) * copies;
  return {.rows = rows,
          .copies = static_cast<int>(std::min<double>(copies, most_calls)),
          .calls = static_cast<int>(std::min<double>(calls, most_calls))};
}

}  // namespace rudajit::timing
