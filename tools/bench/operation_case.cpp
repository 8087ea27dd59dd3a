#include "tools/bench/operation_case.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::bench {
namespace {

constexpr int most_calls = 1024;

/// How many things of this size fill the footprint.
int to_fill(const Rig& rig, double bytes) {
  return static_cast<int>(
      std::clamp<double>(std::ceil(static_cast<double>(rig.footprint_bytes) / bytes), 1, most_calls));
}

Shape result_shape(const OperationWeight& weight, std::int64_t rows) {
  if (selects(weight.operation)) return {rows, weight.shape.n};
  return {weight.operation == Operation::dequantize ? weight.shape.n : rows, weight.shape.k};
}

}  // namespace

OperationWeight::OperationWeight(const Options& options, Format format, Shape shape)
    : operation(options.operation),
      format(format),
      shape{is_elementwise(operation) ? 1 : shape.n, shape.k},
      matrices(selects(operation) ? options.experts : 1),
      blocks(support::random_blocks(format, matrices * this->shape.n * shape.k, options.seed)),
      copies(is_elementwise(operation) ? 1 : to_fill(options.rig, static_cast<double>(blocks.size()))) {}

std::span<const std::byte> OperationWeight::rows(std::int64_t first, std::int64_t count) const {
  const std::size_t row_bytes = blocks.size() / (matrices * shape.n);
  return std::span(blocks).subspan(first * row_bytes, count * row_bytes);
}

std::vector<float> OperationWeight::decode(std::int64_t row) const {
  std::vector<float> values(shape.k);
  format.decode(rows(row, 1), false, values);
  return values;
}

std::vector<Weight> OperationWeight::pack(Device device) const {
  const std::array sizes{matrices, shape.n, shape.k};
  const std::size_t rank = is_elementwise(operation) ? 1 : 2 + (selects(operation) ? 1 : 0);
  std::vector<Weight> packed;
  while (std::ssize(packed) < copies) packed.emplace_back(blocks, format, std::span(sizes).last(rank), false, device);
  return packed;
}

OperationCase::OperationCase(const Options& options, const OperationWeight& weight, DType dtype, std::int64_t rows)
    : weight(weight),
      rows(rows),
      slots(selects(weight.operation) ? options.picked : 1),
      out(result_shape(weight, rows * slots)),
      x(dtype, takes_activations(weight.operation) ? rows : 0, weight.shape.k, options.seed) {
  const auto array_bytes = static_cast<double>((x.rows() * weight.shape.k + out.n * out.k) * size_of(dtype));
  if (selects(weight.operation) || weight.operation == Operation::gather) {
    double weight_bytes = draw_indices(options.seed);
    // Only weights sweep the cache: every call has the same activations and results.
    calls = to_fill(options.rig, weight_bytes);
    for (int call = 1; call < calls; ++call) weight_bytes += draw_indices(options.seed + call);
    bytes = array_bytes + weight_bytes / calls;
  } else {
    bytes = array_bytes + static_cast<double>(weight.blocks.size());
    calls = is_elementwise(weight.operation) ? to_fill(options.rig, bytes) : weight.copies;
  }
  if (selects(weight.operation)) operations = timing::operations_of_call(weight.shape, out.n);
  const std::int64_t checked = std::max<std::int64_t>(3, support::pooled_outputs / out.k + 1);
  for (const std::int64_t row : support::sample_indices(checked, out.n, options.seed))
    expected[row] = expected_row(row);
}

double OperationCase::draw_indices(std::uint64_t seed) {
  const std::int64_t choices = selects(weight.operation) ? weight.matrices : weight.shape.n;
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> uniform;
  // Each call has favourites of its own, as each layer of a model has.
  const auto favourite = static_cast<std::int64_t>(random() % choices);
  std::set<std::int32_t> used;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t slot = 0; slot < slots;) {
      // Skewed: Zipf's law, with index i about 1 / (i + 1) times as likely as the first.
      const auto count = static_cast<double>(choices);
      const double drawn = weight.operation == Operation::selected_skewed ? std::pow(count + 1, uniform(random)) - 1
                                                                          : count * uniform(random);
      const auto index = static_cast<std::int32_t>((static_cast<std::int64_t>(drawn) + favourite) % choices);
      if (std::find(indices.end() - slot, indices.end(), index) != indices.end()) continue;
      indices.push_back(index);
      used.insert(index);
      ++slot;
    }
  }
  const std::size_t bytes_each = weight.blocks.size() / choices;
  return static_cast<double>(used.size() * bytes_each);
}

std::vector<double> OperationCase::expected_row(std::int64_t row) const {
  const auto index = [&] { return indices[(calls - 1) * out.n + row]; };
  const auto [n, k] = weight.shape;
  if (selects(weight.operation)) {
    return support::reference_matmul(x.row(row / slots), {weight.rows(index() * n, n), weight.format, n, k},
                                     support::sample_indices(n, n, 0));
  }
  const std::vector<float> weights = weight.decode(weight.operation == Operation::gather ? index() : row % n);
  std::vector<double> values(weights.begin(), weights.end());
  for (std::int64_t j = 0; j < k; ++j) {
    if (weight.operation == Operation::add) values[j] += x.row(row)[j];
    if (weight.operation == Operation::multiply) values[j] *= x.row(row)[j];
  }
  return values;
}

double OperationCase::error(const std::function<std::vector<float>(std::int64_t)>& read_row) const {
  support::RelativeError error;
  for (const auto& [row, values] : expected) error.add(read_row(row), support::sample_indices(out.k, out.k, 0), values);
  return error.value();
}

Contender OperationCase::contender(Device device, std::span<const Weight> copies, Precision precision) const {
  const DType dtype = x.dtype();
  const std::int64_t row_bytes = out.k * size_of(dtype);
  const Buffer activations = support::to_device(device, x.bytes(dtype));
  const Buffer all_indices = support::to_device(device, std::as_bytes(std::span(indices)));
  const Buffer results = device.allocate(out.n * row_bytes);

  const bool selecting = selects(weight.operation);
  const std::int64_t k = weight.shape.k;
  const TensorView in = selecting ? TensorView(activations.get(), dtype, {rows, 1, k})
                                  : TensorView(activations.get(), dtype, {x.rows(), k});
  const TensorView to = selecting ? TensorView(results.get(), dtype, {rows, slots, out.k})
                                  : TensorView(results.get(), dtype, {out.n, out.k});
  const TensorView first_indices = selecting ? TensorView(all_indices.get(), DType::int32, {rows, slots})
                                             : TensorView(all_indices.get(), DType::int32, {rows});
  const auto run_batch = [=, this, keep = std::array{activations, results}](Stream stream) {
    TensorView picks = first_indices;
    for (int call = 0; call < calls; ++call) {
      const Weight& w = copies[call % copies.size()];
      if (!indices.empty()) picks.data = all_indices.get() + call * out.n * sizeof(std::int32_t);
      if (selecting) matmul_selected(in, w, picks, to, {.precision = precision, .stream = stream});
      if (weight.operation == Operation::gather) gather(w, picks, to, {.stream = stream});
      if (weight.operation == Operation::dequantize) dequantize(w, to, stream);
      if (weight.operation == Operation::add) add(in, w, to, stream);
      if (weight.operation == Operation::multiply) multiply(in, w, to, stream);
    }
  };

  const std::vector<std::byte> poisoned_row(row_bytes, timing::poison);
  for (const auto& [row, values] : expected) device.upload(results.get() + row * row_bytes, poisoned_row);
  run_batch({});
  device.synchronize();
  return {.error = error([&](std::int64_t row) {
            return support::from_device(device, results.get() + row * row_bytes, dtype, out.k);
          }),
          .seconds_per_call = [device, run_batch, this] { return device.time(run_batch) / calls; }};
}

}  // namespace rudajit::bench
