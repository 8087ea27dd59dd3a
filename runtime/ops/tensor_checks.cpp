#include "runtime/ops/tensor_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "rudajit/error.hpp"
#include "runtime/device/backend.hpp"

namespace rudajit {
namespace {

std::uint64_t magnitude(std::int64_t stride) { return stride < 0 ? -static_cast<std::uint64_t>(stride) : stride; }

}  // namespace

AddressRange range_of(const TensorView& view) {
  const auto start = reinterpret_cast<std::uintptr_t>(view.data);
  const auto size = static_cast<std::uintptr_t>(size_of(view.dtype));
  AddressRange range{start, start + size};
  for (int axis = 0; axis < view.rank; ++axis) {
    (view.strides[axis] < 0 ? range.first : range.end) += size * (view.shape[axis] - 1) * view.strides[axis];
  }
  return range;
}

bool is_empty(const TensorView& view) {
  return std::ranges::any_of(shape_of(view), [](std::int64_t size) { return size == 0; });
}

void check_input(std::string_view name, const TensorView& view, Device device, int min_rank) {
  if (view.rank < min_rank || view.rank > TensorView::max_rank) {
    throw ArgumentError(
        fmt::format("{} has {} axes; it must have {} to {}", name, view.rank, min_rank, TensorView::max_rank));
  }
  if (std::ranges::any_of(shape_of(view), [](std::int64_t size) { return size < 0; })) {
    throw ArgumentError(
        fmt::format("{} has shape [{}]; sizes must be 0 or more", name, fmt::join(shape_of(view), ", ")));
  }
  if (is_empty(view)) return;
  if (view.data == nullptr) throw ArgumentError(fmt::format("{} has elements, but its data is null", name));
  if ((reinterpret_cast<std::uintptr_t>(view.data) & (size_of(view.dtype) - 1)) != 0 &&
      device.backend().target().is_cuda()) {
    throw ArgumentError(fmt::format("{} starts at {}; on a GPU, {} must be aligned to {} bytes", name, view.data,
                                    name_of(view.dtype), size_of(view.dtype)));
  }
}

void check_output(std::string_view name, const TensorView& view, Device device, int min_rank) {
  check_input(name, view, device, min_rank);
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] <= 1) continue;
    // A step along this axis must clear all that the axes of smaller stride span.
    const std::uint64_t step = magnitude(view.strides[axis]);
    std::uint64_t spanned = 0;
    for (int other = 0; other < view.rank; ++other) {
      const std::uint64_t smaller = magnitude(view.strides[other]);
      if (std::pair(smaller, other) < std::pair(step, axis)) spanned += smaller * (view.shape[other] - 1);
    }
    if (step <= spanned && !is_empty(view)) {
      throw ArgumentError(fmt::format("{} has stride {} on axis {}; each result needs a place of its own", name,
                                      view.strides[axis], axis));
    }
  }
}

void check_type(std::string_view name, const TensorView& view, std::initializer_list<DType> allowed) {
  if (std::ranges::find(allowed, view.dtype) != allowed.end()) return;
  std::string names;
  for (const DType type : allowed) names.append(names.empty() ? "" : ", ").append(name_of(type));
  throw TypeError(
      fmt::format("{} is {}; it must be {}{}", name, name_of(view.dtype), allowed.size() > 1 ? "one of " : "", names));
}

void check_shape(std::string_view name, const TensorView& view, std::span<const std::int64_t> expected) {
  if (!std::ranges::equal(shape_of(view), expected)) {
    throw ArgumentError(fmt::format("{} has shape [{}]; it must be [{}]", name, fmt::join(shape_of(view), ", "),
                                    fmt::join(expected, ", ")));
  }
}

void check_apart(std::string_view input_name, const TensorView& input, const TensorView& out) {
  if (is_empty(input) || is_empty(out)) return;
  const AddressRange read = range_of(input);
  const AddressRange written = range_of(out);
  if (read.first < written.end && written.first < read.end) {
    throw ArgumentError(fmt::format("out lies within the memory that {} spans; they must be apart", input_name));
  }
}

}  // namespace rudajit
