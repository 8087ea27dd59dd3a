// Checks that the GGUF operations share. They throw as those of tensor_checks.hpp do.
#pragma once

#include <string>

#include "runtime/ops/gguf_kernels.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit {

/// That `view` has the axes of `leading`, and then one of size `last`.
void check_rows(std::string_view name, const TensorView& view, std::span<const std::int64_t> leading, i64 last);
inline std::span<const std::int64_t> leading_shape(const TensorView& view) {
  return shape_of(view).first(static_cast<std::size_t>(view.rank - 1));
}

/// That x holds activations of this width, and out is of x's type.
void check_x_and_out(const TensorView& x, const TensorView& out, const PackedWeight& weight);
/// That `input` is apart from `out`, or is the very same elements.
void check_apart_or_same(std::string_view name, const TensorView& input, const TensorView& out);

void check_indices(const TensorView& indices, const TensorView& out, const PackedWeight& weight);
/// Names the first index that is not below `limit`. The host must be able to read them.
std::string describe_bad_index(const TensorView& indices, i64 limit);

/// Its value is EpilogueKind::expression.
const Parameter& epilogue_parameter();
EpilogueKind check_epilogue(std::string_view text, std::span<const TensorView> operands, const TensorView& out,
                            Device device);

}  // namespace rudajit
