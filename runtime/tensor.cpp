#include "rudajit/tensor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rudajit/error.hpp"
#include "runtime/activations.hpp"

namespace rudajit {
namespace {

constexpr std::array<std::string_view, 18> long_names{
    "float32",    "float16", "bfloat16", "float64", "complex32",     "complex64",
    "complex128", "bool",    "int8",     "int16",   "int32",         "int64",
    "uint8",      "uint16",  "uint32",   "uint64",  "float8_e4m3fn", "float8_e5m2"};
constexpr std::array<std::string_view, 4> short_names{"f32", "f16", "bf16", "f64"};

DType first_named(std::string_view name, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    if (name == long_names[i] || (i < short_names.size() && name == short_names[i])) return static_cast<DType>(i);
  }
  throw TypeError(
      fmt::format("dtype is {:?}; it must be one of {}", name, fmt::join(std::span(long_names).first(count), ", ")));
}

}  // namespace

std::string_view name_of(DType type) { return long_names.at(static_cast<std::size_t>(type)); }
DType dtype_named(std::string_view name) { return first_named(name, long_names.size()); }
DType activation_named(std::string_view name) { return first_named(name, activation_types.size()); }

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
