#include "rudajit/tensor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rudajit/error.hpp"

namespace rudajit {
namespace {

constexpr std::array<std::string_view, 3> long_names{"float32", "float16", "bfloat16"};
constexpr std::array<std::string_view, 3> short_names{"f32", "f16", "bf16"};

}  // namespace

std::string_view name_of(DType type) { return long_names.at(static_cast<std::size_t>(type)); }

DType dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < long_names.size(); ++i) {
    if (name == long_names[i] || name == short_names[i]) return static_cast<DType>(i);
  }
  throw ArgumentError(fmt::format("dtype is {:?}; it must be one of {}", name, fmt::join(long_names, ", ")));
}

int size_of(DType type) { return type == DType::float32 ? 4 : 2; }

TensorView::TensorView(const void* data, DType dtype, std::span<const std::int64_t> shape,
                       std::span<const std::int64_t> strides)
    : data(const_cast<void*>(data)), dtype(dtype), rank(static_cast<int>(shape.size())) {
  if (shape.size() > max_rank) {
    throw ArgumentError(fmt::format("shape has {} axes; at most {} fit", shape.size(), max_rank));
  }
  if (!strides.empty() && strides.size() != shape.size()) {
    throw ArgumentError(fmt::format("strides has {} axes; it must have shape's {}", strides.size(), shape.size()));
  }
  std::int64_t count = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    this->shape[axis] = shape[axis];
    this->strides[axis] = strides.empty() ? count : strides[axis];
    if (shape[axis] < 0 || __builtin_mul_overflow(count, std::max<std::int64_t>(shape[axis], 1), &count)) {
      throw ArgumentError(
          fmt::format("shape is [{}]; sizes must be 0 or more, with a product under 2^63", fmt::join(shape, ", ")));
    }
  }
}

TensorView::TensorView(const void* data, DType dtype, std::initializer_list<std::int64_t> shape,
                       std::initializer_list<std::int64_t> strides)
    : TensorView(data, dtype, std::span(shape.begin(), shape.size()), std::span(strides.begin(), strides.size())) {}

}  // namespace rudajit
