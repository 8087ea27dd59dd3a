// Checks on a call's tensors. Each throws ArgumentError, naming the argument, what came and what fits.
#pragma once

#include <span>
#include <string_view>

#include "common/matrix.hpp"
#include "rudajit/device.hpp"
#include "rudajit/tensor.hpp"

namespace rudajit {

inline std::span<const std::int64_t> shape_of(const TensorView& view) {
  return std::span(view.shape).first(static_cast<std::size_t>(view.rank));
}

bool is_empty(const TensorView& view);

struct AddressRange {
  std::uintptr_t first;
  std::uintptr_t end;
};

/// The memory that a view spans. It must not be empty.
AddressRange range_of(const TensorView& view);

/// A view that the device's kernels can read: a sound rank and shape, and on a GPU, data aligned to its element.
void check_input(std::string_view name, const TensorView& view, Device device, int min_rank = 1);
/// Also that no axis repeats an element.
void check_output(std::string_view name, const TensorView& view, Device device, int min_rank = 1);
/// These two throw TypeError.
void check_type(std::string_view name, const TensorView& view, std::initializer_list<DType> allowed);
inline void check_activation(std::string_view name, const TensorView& view) {
  if (!is_activation(view.dtype)) check_type(name, view, {DType::float32, DType::float16, DType::bfloat16});
}
void check_shape(std::string_view name, const TensorView& view, std::span<const std::int64_t> expected);
/// That the address ranges do not meet.
void check_apart(std::string_view input_name, const TensorView& input, const TensorView& out);

/// The view's last axis as columns, from element `offset` on.
inline Matrix matrix_of(const TensorView& view, i64 offset, i64 row_stride) {
  return {static_cast<u8*>(view.data) + offset * size_of(view.dtype), row_stride, view.strides[view.rank - 1],
          static_cast<Element>(view.dtype)};
}

}  // namespace rudajit
