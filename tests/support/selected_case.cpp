#include "support/selected_case.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <random>

#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

SelectedCase with_indices(SelectedCase call, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  while (std::ssize(call.indices) < call.tokens * call.slots) {
    call.indices.push_back(static_cast<std::int64_t>(random() % call.experts));
  }
  return call;
}

std::vector<float> activations_of(const SelectedCase& call, std::uint64_t seed) {
  std::vector<float> values = support::gaussian(call.tokens * call.inputs * call.k, seed + 100);
  if (call.shape_x) call.shape_x(values);
  return rounded(values, call.dtype);
}

}  // namespace

PlacedIndices::PlacedIndices(Device device, const std::vector<std::int64_t>& values, std::int64_t rows, DType dtype,
                             bool strided)
    : view_(nullptr, dtype, {rows, std::ssize(values) / rows}) {
  if (strided) view_.strides = {2, 2 * rows};
  std::vector<std::byte> bytes(values.size() * size_of(dtype) * (strided ? 2 : 1), std::byte{0xff});
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const std::int64_t at = i / view_.shape[1] * view_.strides[0] + i % view_.shape[1] * view_.strides[1];
    std::memcpy(&bytes[at * size_of(dtype)], &values[i], size_of(dtype));
  }
  memory_ = support::to_device(device, bytes);
  view_.data = memory_.get();
}

TensorView split_rows(const TensorView& matrix, std::int64_t outer, bool swapped) {
  const std::int64_t inner = matrix.shape[0] / outer;
  return {matrix.data,
          matrix.dtype,
          {outer, inner, matrix.shape[1]},
          {matrix.strides[0] * (swapped ? 1 : inner), matrix.strides[0] * (swapped ? outer : 1), matrix.strides[1]}};
}

std::vector<float> decoded(std::span<const std::byte> blocks, Format format, bool big_endian) {
  std::vector<float> values(blocks.size() / format.block_bytes() * format.block_values());
  format.decode(blocks, big_endian, values);
  return values;
}

std::string SelectedCase::describe() const {
  return fmt::format("{}{} {}x{}x{}, {} tokens, {} slots, {} inputs, {} {}, placements {} and {}{}, {}", format.name(),
                     big_endian ? " (big-endian)" : "", experts, n, k, tokens, slots, inputs, name_of(dtype),
                     name_of(precision), static_cast<int>(x), static_cast<int>(out), slot_major ? ", slot-major" : "",
                     name_of(index_type));
}

SelectedRun::SelectedRun(Device device, const SelectedCase& call, std::uint64_t seed)
    : device_(device),
      call_(with_indices(call, seed)),
      blocks_(support::random_blocks(call.format, call.experts * call.n * call.k, seed, call.big_endian)),
      values_(activations_of(call, seed)),
      weight_(blocks_, call.format, std::array{call.experts, call.n, call.k}, call.big_endian, device),
      x_(device, call.dtype, call.tokens * call.inputs, call.k, call.x, values_),
      // Not NaN, so that a row of NaN has to be written.
      out_(device, call.dtype, call.tokens * call.slots, call.n, call.out,
           std::vector<float>(call.tokens * call.slots * call.n, 777)),
      indices_(device, call_.indices, call.tokens, call.index_type, call.slot_major) {
  const std::vector<float> weights = decoded(blocks_, call.format, call.big_endian);
  for (std::int64_t pick = 0; pick < call.tokens * call.slots; ++pick) {
    const std::int64_t token = pick / call.slots;
    const std::int64_t input = pick % call.slots % call.inputs;
    const float* row = &values_[(call.slot_major ? input * call.tokens + token : token * call.inputs + input) * call.k];
    const std::int64_t expert = call_.indices[pick];
    const bool valid = expert >= 0 && expert < call.experts;
    for (std::int64_t column = 0; column < call.n; ++column) {
      double sum = valid ? 0 : NAN;
      for (std::int64_t i = 0; valid && i < call.k; ++i) {
        sum += static_cast<double>(row[i]) * weights[(expert * call.n + column) * call.k + i];
      }
      expected.push_back(sum);
    }
  }
}

void SelectedRun::operator()(const SelectedOptions& options) const {
  SelectedOptions all = options;
  all.precision = call_.precision;
  matmul_selected(split_rows(x_.view(), call_.tokens, call_.slot_major), weight_, indices_.view(),
                  split_rows(out_.view(), call_.tokens, call_.slot_major), all);
}

std::vector<float> SelectedRun::read() const {
  const std::vector<float> stored = out_.read();
  std::vector<float> ordered;
  for (std::int64_t pick = 0; pick < call_.tokens * call_.slots; ++pick) {
    const std::int64_t row = call_.slot_major ? pick % call_.slots * call_.tokens + pick / call_.slots : pick;
    ordered.insert(ordered.end(), stored.begin() + row * call_.n, stored.begin() + (row + 1) * call_.n);
  }
  return ordered;
}

void SelectedRun::check() const {
  const std::vector<float> got = read();
  support::RelativeError error;
  double outputs = 0;
  int missing_nans = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(expected[i])) {
      missing_nans += std::isnan(got[i]) ? 0 : 1;
    } else {
      error.add(got[i], expected[i]);
      ++outputs;
    }
  }
  // The bound is for a pool of outputs; the error of a smaller one scatters around that.
  const double scatter = outputs >= support::pooled_outputs ? 1 : 1 + 4 / std::sqrt(outputs + 1);
  INFO(device_.name(), ": ", call_.describe());
  CHECK(error.value() <= scatter * error_bound(call_.precision, call_.dtype));
  CHECK(missing_nans == 0);
}

void check_selected(Device device, const SelectedCase& call) {
  const SelectedRun run(device, call);
  run();
  run.check();
}

}  // namespace rudajit::test
