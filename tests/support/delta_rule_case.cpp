#include "support/delta_rule_case.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "rudajit/error.hpp"
#include "support/devices.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

using Sizes = std::vector<std::int64_t>;

std::int64_t product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

struct IntegerArray {
  IntegerArray(Device device, DType dtype, const Sizes& values) {
    const std::vector<std::int32_t> narrow(values.begin(), values.end());
    memory = support::to_device(
        device, dtype == DType::int32 ? std::as_bytes(std::span(narrow)) : std::as_bytes(std::span(values)));
    view = {memory.get(), dtype, {std::ssize(values)}};
  }

  Buffer memory;
  TensorView view;
};

}  // namespace

StridedArray::StridedArray(Device device, DType dtype, const Sizes& shape, const std::vector<float>& values,
                           Storage storage, std::vector<int> order)
    : device_(device), places_{0} {
  const int rank = static_cast<int>(shape.size());
  if (order.empty() || storage != Storage::head_major) {
    order.resize(rank);
    std::iota(order.begin(), order.end(), 0);
  }
  Sizes strides(rank);
  size_ = storage == Storage::scattered ? 2 : 1;
  for (int i = rank - 1; i >= 0; --i) {
    strides[order[i]] = size_;
    size_ *= std::max<std::int64_t>(1, shape[order[i]] + (order[i] == 1 && storage != Storage::dense ? 3 : 0));
  }
  if (storage == Storage::scattered) {
    places_[0] = 1 + (shape[1] * strides[1]);
    strides[1] = -strides[1];
  }
  const std::int64_t origin = places_[0];
  for (int axis = 0; axis < rank; ++axis) {
    Sizes longer;
    for (const std::int64_t place : places_) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) longer.push_back(place + (i * strides[axis]));
    }
    places_ = std::move(longer);
  }
  std::vector<float> all(size_, NAN);
  for (std::size_t i = 0; i < places_.size(); ++i) all[places_[i]] = values.at(i);
  memory_ = support::to_device(device, support::to_bytes(all, dtype));
  view = {memory_.get() + (origin * size_of(dtype)), dtype, shape, strides};
}

std::vector<float> StridedArray::read() const {
  std::vector<float> all = support::from_device(device_, memory_.get(), view.dtype, size_);
  std::vector<float> values;
  values.reserve(places_.size());
  for (const std::int64_t place : places_) values.push_back(std::exchange(all[place], NAN));
  CHECK_MESSAGE(std::ranges::all_of(all, [](float value) { return std::isnan(value); }), "a write between elements");
  return values;
}

DeltaCase::DeltaCase(const support::DeltaShape& shape, DType dtype, bool normalize_qk, std::uint64_t seed)
    : inputs(shape, dtype, normalize_qk, seed), bound(support::delta_error_bound(dtype)) {}

std::int64_t DeltaCase::sequences() const { return cu_seqlens ? std::ssize(*cu_seqlens) - 1 : inputs.shape.batch; }

DeltaCase& DeltaCase::with_states(std::optional<std::int64_t> rows) {
  initial_state =
      support::gaussian(rows.value_or(sequences()) * inputs.shape.value_heads * inputs.shape.state_size(), 99);
  return *this;
}

DeltaResults DeltaCase::run(Device device) const {
  const auto [batch, tokens, key_heads, heads, key_size, value_size] = inputs.shape;
  const auto of_tokens = [&](DType dtype, const Sizes& shape, const std::vector<float>& values) {
    return StridedArray(device, dtype, shape, values, storage,
                        shape.size() == 4 ? std::vector{0, 2, 1, 3} : std::vector{0, 2, 1});
  };
  const auto of_states = [&](const Sizes& shape, const std::vector<float>& values) {
    return StridedArray(device, DType::float32, shape, values, storage,
                        shape.size() == 4 ? std::vector{0, 1, 3, 2} : std::vector{1, 0, 2, 4, 3});
  };
  const StridedArray q = of_tokens(inputs.dtype, {batch, tokens, key_heads, key_size}, inputs.q);
  const StridedArray k = of_tokens(inputs.dtype, {batch, tokens, key_heads, key_size}, inputs.k);
  const StridedArray v = of_tokens(inputs.dtype, {batch, tokens, heads, value_size}, inputs.v);
  const StridedArray g = of_tokens(g_type, {batch, tokens, heads}, inputs.g);
  const StridedArray beta = of_tokens(inputs.dtype, {batch, tokens, heads}, inputs.beta);
  const StridedArray out =
      in_place ? v
               : of_tokens(inputs.dtype, {batch, tokens, heads, value_size}, std::vector(inputs.v.size(), unwritten));

  DeltaRuleOptions options{.scale = inputs.scale,
                           .normalize_qk = inputs.normalize_qk,
                           .head_map = inputs.tiled ? HeadMap::tiled : HeadMap::grouped,
                           .chunk = chunk,
                           .status = status};
  Sizes state_shape{sequences(), heads, key_size, value_size};
  std::optional<StridedArray> initial;
  std::optional<IntegerArray> offsets;
  std::optional<IntegerArray> indices;
  if (!initial_state.empty()) {
    const std::int64_t rows = std::ssize(initial_state) / (heads * key_size * value_size);
    options.initial_state = &initial.emplace(of_states({rows, heads, key_size, value_size}, initial_state)).view;
  }
  if (cu_seqlens) options.cu_seqlens = &offsets.emplace(device, index_type, *cu_seqlens).view;
  if (state_indices) options.state_indices = &indices.emplace(device, index_type, *state_indices).view;
  if (states_after) {
    options.states_after = *states_after;
    state_shape.insert(state_shape.begin() + 1, std::ssize(*states_after));
  }
  const StridedArray state = initial && (in_place || state_indices) && !states_after
                                 ? *initial
                                 : of_states(state_shape, std::vector(product(state_shape), unwritten));
  DeltaResults results;
  try {
    gated_delta_rule(device, q.view, k.view, v.view, g.view, beta.view, out.view, &state.view, options);
    device.synchronize();
  } catch (const IndexError& error) {
    results.error = error.what();
  }
  results.out = out.read();
  results.state = state.read();
  if (initial) results.initial_state = initial->read();
  return results;
}

void DeltaCase::check(const DeltaResults& results, const Sizes& left_out) const {
  const support::DeltaShape& shape = inputs.shape;
  const std::int64_t size = shape.state_size();
  const Sizes lengths = states_after.value_or(Sizes{shape.tokens});
  std::vector<std::size_t> slots(lengths.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::sort(slots, {}, [&](std::size_t slot) { return lengths[slot]; });
  for (std::int64_t sequence = 0; sequence < sequences(); ++sequence) {
    const std::int64_t row = state_indices ? (*state_indices)[sequence] : sequence;
    if (row < 0 || std::ranges::count(left_out, sequence) != 0) continue;
    const std::int64_t first = cu_seqlens ? (*cu_seqlens)[sequence] : sequence * shape.tokens;
    const std::int64_t end = cu_seqlens ? (*cu_seqlens)[sequence + 1] : first + shape.tokens;
    support::RelativeError of_out;
    std::vector<support::RelativeError> of_states(lengths.size());
    for (std::int64_t head = 0; head < shape.value_heads; ++head) {
      std::vector<double> state(size);
      if (!initial_state.empty())
        std::copy_n(initial_state.begin() + (((row * shape.value_heads) + head) * size), size, state.begin());
      std::int64_t done = first;
      const auto go_to = [&](std::int64_t token) {
        const std::vector<double> out = inputs.recur(head, done, token, state);
        for (const double* expected = out.data(); done < token; ++done) {
          const float* got = &results.out[((done * shape.value_heads) + head) * shape.value_size];
          for (std::int64_t i = 0; i < shape.value_size; ++i) of_out.add(got[i], *expected++);
        }
      };
      for (const std::size_t slot : slots) {
        go_to(first + std::min(lengths[slot], end - first));
        const std::int64_t place = states_after ? (sequence * std::ssize(lengths)) + slot : row;
        const float* got = &results.state[((place * shape.value_heads) + head) * size];
        for (std::int64_t i = 0; i < size; ++i) of_states[slot].add(got[i], state[i]);
      }
      go_to(end);
    }
    CAPTURE(sequence);
    CHECK(of_out.value() <= bound);
    for (const std::size_t slot : slots) CHECK_MESSAGE(of_states[slot].value() <= bound, "after ", lengths[slot]);
  }
  if (!initial_state.empty() && (states_after || !(in_place || state_indices)))
    CHECK((results.initial_state == initial_state));
}

void DeltaCase::check() const {
  const support::DeltaShape& shape = inputs.shape;
  for (const Device& device : devices()) {
    INFO(device.name(), ", ", name_of(inputs.dtype), ", ", shape.tokens, " tokens, K ", shape.key_size, ", V ",
         shape.value_size, ", chunk ", chunk.value_or(0), ", storage ", static_cast<int>(storage));
    const DeltaResults results = run(device);
    CHECK(results.error == "");
    check(results);
  }
}

}  // namespace rudajit::test
