// Checks on a call's tensors. Each throws ArgumentError, naming the argument, what came and what fits.
#pragma once

#include <span>
#include <string_view>

#include "common/matrix.hpp"
#include "rudajit/tensor.hpp"

namespace rudajit {

inline std::span<const std::int64_t> shape_of(const TensorView& view) {
  return std::span(view.shape).first(static_cast<std::size_t>(view.rank));
}

bool is_empty(const TensorView& view);

/// A view that kernels can read: a sound rank, type and shape, and data aligned to its element.
void check_input(std::string_view name, const TensorView& view);
/// Also that no axis repeats an element.
void check_output(std::string_view name, const TensorView& view);
void check_shape(std::string_view name, const TensorView& view, std::span<const std::int64_t> expected);
/// That the address ranges do not meet.
void check_apart(std::string_view input_name, const TensorView& input, const TensorView& out);

/// The view's last axis as columns, from element `offset` on.
inline Matrix matrix_of(const TensorView& view, i64 offset, i64 row_stride) {
  return {static_cast<u8*>(view.data) + offset * size_of(view.dtype), row_stride, view.strides[view.rank - 1],
          static_cast<Element>(view.dtype)};
}

}  // namespace rudajit
