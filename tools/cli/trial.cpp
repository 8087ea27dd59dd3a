#include "tools/cli/trial.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>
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

constexpr std::int64_t most_picked = 8;

/// The call must be warm.
double median_seconds(Device device, const std::function<void(Stream)>& call) {
  std::vector<double> seconds;
  while (seconds.size() < most_timings && std::reduce(seconds.begin(), seconds.end()) < enough_seconds) {
    seconds.push_back(device.time(call));
  }
  return support::median(seconds);
}

/// `each` indices below `limit` for every row, none twice in a row.
std::vector<std::int64_t> draw_indices(std::int64_t rows, std::int64_t each, std::int64_t limit) {
  std::mt19937_64 random(limit);
  std::vector<std::int64_t> indices;
  while (std::ssize(indices) < rows * each) {
    const auto index = static_cast<std::int64_t>(random() % limit);
    if (std::find(indices.end() - std::ssize(indices) % each, indices.end(), index) == indices.end())
      indices.push_back(index);
  }
  return indices;
}

support::BlockMatrix rows_of(support::BlockMatrix blocks, std::int64_t first, std::int64_t count) {
  const std::size_t row_bytes = blocks.blocks.size() / blocks.n;
  blocks.blocks = blocks.blocks.subspan(first * row_bytes, count * row_bytes);
  blocks.n = count;
  return blocks;
}

std::vector<float> decoded(const support::BlockMatrix& blocks) {
  std::vector<float> values(blocks.n * blocks.k);
  blocks.format.decode(blocks.blocks, blocks.big_endian, values);
  return values;
}

/// Rows of results on a device.
struct Rows {
  Device device;
  DType dtype;
  std::int64_t count;
  std::int64_t width;
  std::int64_t row_bytes = width * size_of(dtype);
  Buffer memory = device.allocate(count * row_bytes);

  [[nodiscard]] TensorView view() const { return {memory.get(), dtype, {count, width}}; }

  /// Makes the call, with NaN in those rows before it, and reads them.
  [[nodiscard]] std::vector<std::vector<float>> after(const std::function<void(Stream)>& call,
                                                      std::span<const std::int64_t> rows) const {
    const std::vector<std::byte> nan_row(row_bytes, std::byte{0xFF});
    for (const std::int64_t row : rows) device.upload(memory.get() + row * row_bytes, nan_row);
    call({});
    device.synchronize();
    std::vector<std::vector<float>> values;
    for (const std::int64_t row : rows) {
      values.push_back(support::from_device(device, memory.get() + row * row_bytes, dtype, width));
    }
    return values;
  }
};

/// A plain matrix is one expert, which every row picks.
class Multiplier {
 public:
  Multiplier(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, Precision precision,
             DType dtype)
      : weight_(weight), blocks_(blocks), rows_(rows), precision_(precision), dtype_(dtype) {}

  [[nodiscard]] Trial trial() const {
    double measured = error(few_rows);
    if (measured > near_the_bound * error_bound(precision_, dtype_)) measured = error(many_rows);
    const std::set in_use(picks_.begin(), picks_.end());
    return {.operation = selects_ ? "matmul_selected" : "matmul",
            .error = measured,
            .seconds = median_seconds(device_, [this](Stream stream) { call(stream); }),
            .bytes = static_cast<double>(in_use.size() * rows_of(blocks_, 0, n_).blocks.size()),
            .operations = 2 * static_cast<double>(out_.count) * static_cast<double>(n_ * blocks_.k)};
  }

 private:
  struct Checked {
    std::vector<float> x;
    std::vector<std::vector<float>> out;
  };

  /// Over `least_rows` rows of results or more, and over as many outputs as the bounds are stated for.
  [[nodiscard]] double error(std::int64_t least_rows) const {
    const std::vector<std::int64_t> columns = support::sample_indices(support::pooled_outputs, n_, blocks_.k);
    const std::int64_t wanted = std::max(least_rows, parts_to_reach(support::pooled_outputs, std::ssize(columns)));
    const std::vector<std::int64_t> checked_rows = support::sample_indices(wanted, out_.count, blocks_.k);
    std::map<std::int64_t, Checked> by_expert;
    for (std::int64_t seed = 0; seed < parts_to_reach(wanted, std::ssize(checked_rows)); ++seed) {
      const std::vector<std::byte> x = support::to_bytes(support::gaussian(rows_ * blocks_.k, seed), dtype_);
      device_.upload(x_.memory.get(), x);
      auto results = out_.after([this](Stream stream) { call(stream); }, checked_rows);
      for (std::size_t i = 0; i < checked_rows.size(); ++i) {
        Checked& checked = by_expert[picks_[checked_rows[i]]];
        const auto values =
            support::to_floats(std::span(x).subspan(checked_rows[i] / slots_ * x_.row_bytes, x_.row_bytes), dtype_);
        checked.x.insert(checked.x.end(), values.begin(), values.end());
        checked.out.push_back(std::move(results[i]));
      }
    }

    support::RelativeError error;
    for (const auto& [expert, checked] : by_expert) {
      const std::vector<double> expected =
          support::reference_matmul(checked.x, rows_of(blocks_, expert * n_, n_), columns);
      for (std::size_t i = 0; i < checked.out.size(); ++i) {
        error.add(checked.out[i], columns, std::span(expected).subspan(i * columns.size()));
      }
    }
    return error.value();
  }

  void call(Stream stream) const {
    if (!selects_) return matmul(x_.view(), weight_, out_.view(), {.precision = precision_, .stream = stream});
    matmul_selected({x_.memory.get(), dtype_, {rows_, 1, blocks_.k}}, weight_,
                    {indices_.get(), DType::int64, {rows_, slots_}}, {out_.memory.get(), dtype_, {rows_, slots_, n_}},
                    {.precision = precision_, .stream = stream});
  }

  const Weight& weight_;
  const support::BlockMatrix& blocks_;
  std::int64_t rows_;
  Precision precision_;
  DType dtype_;
  Device device_ = weight_.device();
  bool selects_ = weight_.shape().size() == 3;
  std::int64_t experts_ = selects_ ? weight_.shape()[0] : 1;
  std::int64_t n_ = blocks_.n / experts_;
  std::int64_t slots_ = std::min(most_picked, parts_to_reach(experts_, 4));
  std::vector<std::int64_t> picks_ = draw_indices(rows_, slots_, experts_);
  Buffer indices_ = support::to_device(device_, std::as_bytes(std::span(picks_)));
  Rows x_{device_, dtype_, rows_, blocks_.k};
  Rows out_{device_, dtype_, rows_ * slots_, n_};
};

/// Checks some rows of `out` against `expected(row)`, and times the call.
Trial try_rows(Trial trial, const Rows& out, const std::function<void(Stream)>& call,
               const std::function<std::vector<float>(std::int64_t)>& expected) {
  const std::vector<std::int64_t> rows = support::sample_indices(many_rows, out.count, out.width);
  const auto results = out.after(call, rows);
  support::RelativeError error;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::vector<float> rounded = support::to_floats(support::to_bytes(expected(rows[i]), out.dtype), out.dtype);
    for (std::size_t j = 0; j < rounded.size(); ++j) {
      // A value too large for the type is rightly infinite.
      if (std::isfinite(rounded[j]) || results[i][j] != rounded[j]) error.add(results[i][j], rounded[j]);
    }
  }
  trial.error = error.value();
  trial.seconds = median_seconds(out.device, call);
  return trial;
}

}  // namespace

Trial try_matmul(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, Precision precision,
                 DType dtype) {
  return Multiplier(weight, blocks, rows, precision, dtype).trial();
}

Trial try_gather(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, DType dtype) {
  const std::vector<std::int64_t> chosen = draw_indices(rows, 1, blocks.n);
  const Buffer indices = support::to_device(weight.device(), std::as_bytes(std::span(chosen)));
  const Rows out{weight.device(), dtype, rows, blocks.k};
  return try_rows(
      {.operation = "gather", .bytes = static_cast<double>(rows * rows_of(blocks, 0, 1).blocks.size())}, out,
      [&](Stream stream) { gather(weight, {indices.get(), DType::int64, {rows}}, out.view(), {.stream = stream}); },
      [&](std::int64_t row) { return decoded(rows_of(blocks, chosen[row], 1)); });
}

Trial try_elementwise(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, DType dtype,
                      bool multiplies) {
  const std::vector<float> vector = decoded(blocks);
  const std::vector<std::byte> bytes = support::to_bytes(support::gaussian(rows * blocks.k, 0), dtype);
  const Buffer x = support::to_device(weight.device(), bytes);
  const Rows out{weight.device(), dtype, rows, blocks.k};
  return try_rows(
      {.operation = multiplies ? "multiply" : "add",
       .bytes = 2 * static_cast<double>(bytes.size()),
       .operations = static_cast<double>(rows * blocks.k)},
      out,
      [&](Stream stream) {
        (multiplies ? multiply : add)({x.get(), dtype, {rows, blocks.k}}, weight, out.view(), stream);
      },
      [&](std::int64_t row) {
        std::vector<float> values =
            support::to_floats(std::span(bytes).subspan(row * out.row_bytes, out.row_bytes), dtype);
        std::ranges::transform(values, vector, values.begin(),
                               [&](float a, float b) { return multiplies ? a * b : a + b; });
        return values;
      });
}

}  // namespace rudajit::cli
