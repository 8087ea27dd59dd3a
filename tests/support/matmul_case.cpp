#include "support/matmul_case.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "codegen/environment.hpp"
#include "support/devices.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {

std::vector<float> rounded(std::span<const float> values, DType dtype) {
  return support::to_floats(support::to_bytes(values, dtype), dtype);
}

PlacedMatrix::PlacedMatrix(Device device, DType dtype, std::int64_t rows, std::int64_t columns, Placement placement,
                           std::span<const float> values)
    : device_(device), view_(nullptr, dtype, {rows, columns}), size_(rows * columns) {
  if (placement == Placement::padded || placement == Placement::unaligned) {
    first_ = placement == Placement::padded ? 8 : 1;
    view_.strides[0] = columns + first_;
    size_ = first_ + rows * view_.strides[0];
  } else if (placement == Placement::transposed) {
    view_.strides = {1, rows + 1};
    size_ += columns;
  } else if (placement == Placement::reversed) {
    view_.strides = {-2 * columns, -2};
    size_ *= 2;
    first_ = size_ - 1;
  }
  std::vector<float> all(size_, NAN);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) all[index_of(i)] = values[i];
  memory_ = support::to_device(device, support::to_bytes(all, dtype));
  view_.data = memory_.get() + first_ * size_of(dtype);
}

std::int64_t PlacedMatrix::index_of(std::int64_t element) const {
  return first_ + element / view_.shape[1] * view_.strides[0] + element % view_.shape[1] * view_.strides[1];
}

std::vector<float> PlacedMatrix::read() const {
  std::vector<float> all = support::from_device(device_, memory_.get(), view_.dtype, size_);
  std::vector<float> values(view_.shape[0] * view_.shape[1]);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = std::exchange(all[index_of(i)], NAN);
  CHECK_MESSAGE(std::ranges::all_of(all, [](float value) { return std::isnan(value); }), "written outside the matrix");
  return values;
}

std::string MatmulCase::describe() const {
  return fmt::format("{}{} {}x{}, {} rows, {} {}, bias {}, placements {} and {}, plan [{}]", format.name(),
                     big_endian ? " (big-endian)" : "", n, k, rows, name_of(dtype), name_of(precision),
                     static_cast<int>(bias), static_cast<int>(x), static_cast<int>(out),
                     plan == nullptr ? "" : fmt::to_string(fmt::join(*plan, " ")));
}

MatmulOutcome run_matmul(Device device, const MatmulCase& call, std::uint64_t seed) {
  const auto blocks = support::random_blocks(call.format, call.n * call.k, seed, call.big_endian);
  const Weight weight(blocks, call.format, std::array{call.n, call.k}, call.big_endian, device);
  std::vector<float> values = support::gaussian(call.rows * call.k, seed + 100);
  if (call.shape_x) call.shape_x(values);
  values = rounded(values, call.dtype);
  const PlacedMatrix x(device, call.dtype, call.rows, call.k, call.x, values);
  const PlacedMatrix out(device, call.dtype, call.rows, call.n, call.out);

  MatmulOptions options{.precision = call.precision, .plan = call.plan};
  std::vector<float> bias(call.n);
  if (call.bias != Bias::none) bias = rounded(support::gaussian(call.n, seed + 200), DType::float16);
  const PlacedMatrix placed_bias(device, DType::float16, 1, call.n, Placement::reversed, bias);
  if (call.bias == Bias::tensor) options.bias = TensorView(placed_bias.view().data, DType::float16, {call.n}, {-2});
  if (call.bias == Bias::weight) {
    options.bias = Weight(std::as_bytes(std::span(bias)), Format::named("f32"), std::array{call.n}, false, device);
  }
  matmul(x.view(), weight, out.view(), options);

  std::vector<std::int64_t> columns(call.n);
  std::iota(columns.begin(), columns.end(), 0);
  MatmulOutcome outcome{
      out.read(), support::reference_matmul(values, {blocks, call.format, call.n, call.k, call.big_endian}, columns)};
  for (std::size_t i = 0; i < outcome.expected.size(); ++i) outcome.expected[i] += bias[i % call.n];
  return outcome;
}

void check_matmul(Device device, const MatmulCase& call) {
  constexpr int most_seeds = 4;
  support::RelativeError error;
  std::int64_t outputs = 0;
  for (int seed = 1; seed <= most_seeds && outputs < support::pooled_outputs; ++seed, outputs += call.rows * call.n) {
    const MatmulOutcome outcome = run_matmul(device, call, seed);
    for (std::size_t i = 0; i < outcome.got.size(); ++i) error.add(outcome.got[i], outcome.expected[i]);
  }
  // The bound is for a pool of outputs; the error of a smaller one scatters around that.
  const double scatter = outputs >= support::pooled_outputs ? 1 : 1 + 4 / std::sqrt(static_cast<double>(outputs));
  INFO(device.name(), ": ", call.describe());
  CHECK(error.value() <= scatter * error_bound(call.precision, call.dtype));
}

bool covers_everything(Device device) {
  return !environment("RUDAJIT_TEST_FULL").empty() || device.name().starts_with("cuda");
}

std::vector<Format> formats_to_cover(Device device) {
  if (covers_everything(device)) return {Format::all().begin(), Format::all().end()};
  std::vector<Format> formats;
  for (const char* name : {"f16", "q4_k", "q5_0", "iq4_nl", "iq2_xs", "tq1_0"}) formats.push_back(Format::named(name));
  return formats;
}

}  // namespace rudajit::test
