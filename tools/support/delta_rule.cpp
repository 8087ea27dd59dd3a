#include "tools/support/delta_rule.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::support {
namespace {

template <class Value>
void normalize(std::span<Value> row) {
  const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 1e-6));
  for (Value& value : row) value /= length;
}

/// A long array repeats after a prime number of rows, which is much quicker than drawing all of it.
template <class Shape>
std::vector<float> random_rows(std::int64_t rows, std::int64_t width, DType dtype, std::uint64_t seed,
                               const Shape& shape_row) {
  constexpr std::int64_t period = 4099;
  std::vector<float> pool = gaussian(std::min(rows, period) * width, seed);
  for (std::size_t first = 0; first < pool.size(); first += width) shape_row(std::span(pool).subspan(first, width));
  pool = to_floats(to_bytes(pool, dtype), dtype);
  std::vector<float> values;
  values.reserve(rows * width);
  for (std::int64_t row = 0; row < rows; row += period) {
    values.insert(values.end(), pool.begin(), pool.begin() + std::min(period, rows - row) * width);
  }
  return values;
}

}  // namespace

DeltaInputs::DeltaInputs(const DeltaShape& shape, DType dtype, bool normalize_qk, std::uint64_t seed)
    : shape(shape), dtype(dtype), normalize_qk(normalize_qk) {
  const std::int64_t tokens = shape.batch * shape.tokens;
  const auto as_drawn = [](std::span<float> /*row*/) {};
  const auto as_key = [&](std::span<float> row) { normalize_qk ? void() : normalize(row); };
  const auto as_g = [](std::span<float> row) { row[0] = -0.01F * std::exp(1.5F * row[0]); };
  const auto as_beta = [](std::span<float> row) { row[0] = 1 / (1 + std::exp(-row[0])); };
  q = random_rows(tokens * shape.key_heads, shape.key_size, dtype, 5 * seed, as_key);
  k = random_rows(tokens * shape.key_heads, shape.key_size, dtype, 5 * seed + 1, as_key);
  v = random_rows(tokens * shape.value_heads, shape.value_size, dtype, 5 * seed + 2, as_drawn);
  g = random_rows(tokens * shape.value_heads, 1, dtype, 5 * seed + 3, as_g);
  beta = random_rows(tokens * shape.value_heads, 1, dtype, 5 * seed + 4, as_beta);
}

std::vector<double> DeltaInputs::recur(std::int64_t head, std::int64_t first, std::int64_t end,
                                       std::span<double> state) const {
  const std::int64_t width = shape.value_size;
  const std::int64_t key_head = tiled ? head % shape.key_heads : head / (shape.value_heads / shape.key_heads);
  const double factor = scale ? *scale : 1 / std::sqrt(static_cast<double>(shape.key_size));
  std::vector<double> outputs((end - first) * width);
  for (std::int64_t token = first; token < end; ++token) {
    const auto key_row = [&](const std::vector<float>& array) {
      const auto start = array.begin() + (token * shape.key_heads + key_head) * shape.key_size;
      std::vector<double> row(start, start + shape.key_size);
      if (normalize_qk) normalize(std::span(row));
      return row;
    };
    const std::vector<double> query = key_row(q);
    const std::vector<double> key = key_row(k);
    const std::int64_t at = token * shape.value_heads + head;
    const double decay = std::exp(double{g[at]});
    std::vector<double> missing(v.begin() + at * width, v.begin() + (at + 1) * width);
    for (std::int64_t i = 0; i < shape.key_size; ++i) {
      for (std::int64_t j = 0; j < width; ++j) missing[j] -= key[i] * (state[i * width + j] *= decay);
    }
    for (std::int64_t i = 0; i < shape.key_size; ++i) {
      for (std::int64_t j = 0; j < width; ++j) {
        state[i * width + j] += key[i] * beta[at] * missing[j];
        outputs[(token - first) * width + j] += factor * query[i] * state[i * width + j];
      }
    }
  }
  return outputs;
}

}  // namespace rudajit::support
