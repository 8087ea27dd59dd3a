#include <fmt/format.h>

#include <algorithm>

#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "runtime/ops/tensor_checks.hpp"
#include "runtime/tuning/lookup.hpp"

namespace rudajit {
namespace {

void check_bias(const MatmulOptions& options, const PackedWeight& weight, const TensorView& out) {
  const std::int64_t columns = weight.extent.rows;
  if (const auto* view = std::get_if<TensorView>(&options.bias)) {
    check_input("bias", *view, weight.device);
    check_activation("bias", *view);
    check_shape("bias", *view, std::span(&columns, 1));
    check_apart("bias", *view, out);
  } else if (const auto* bias = std::get_if<Weight>(&options.bias)) {
    if (!std::ranges::equal(bias->shape(), std::span(&columns, 1))) {
      throw ArgumentError(fmt::format("bias has shape [{}]; it must be [{}]", fmt::join(bias->shape(), ", "), columns));
    }
    if (bias->device() != weight.device) {
      throw ArgumentError(
          fmt::format("bias is on {}; it must be on w's device, {}", bias->device().name(), weight.device.name()));
    }
  }
}

void check_matmul(const TensorView& x, const PackedWeight& weight, const TensorView& out,
                  const MatmulOptions& options) {
  if (weight.shape.size() != 2 || weight.extent.width == 0) {
    throw ArgumentError(
        fmt::format("w has shape [{}]; it must be [N, K], with K above 0", fmt::join(weight.shape, ", ")));
  }
  check_input("x", x, weight.device);
  check_activation("x", x);
  check_output("out", out, weight.device);
  auto expected = x.shape;
  expected[x.rank - 1] = weight.extent.width;
  check_shape("x", x, std::span(expected).first(x.rank));
  expected[x.rank - 1] = weight.extent.rows;
  check_shape("out", out, std::span(expected).first(x.rank));
  if (out.dtype != x.dtype) {
    throw TypeError(fmt::format("out is {}; it must be x's type, {}", name_of(out.dtype), name_of(x.dtype)));
  }
  check_apart("x", x, out);
  check_bias(options, weight, out);
}

struct Axis {
  i64 size = 1;
  i64 x_stride = 0;
  i64 out_stride = 0;
};

/// The leading axes, merged wherever both tensors allow. The longest comes first: it gives a launch its rows.
struct RowAxes {
  RowAxes(const TensorView& x, const TensorView& out) {
    for (int axis = x.rank - 2; axis >= 0; --axis) {
      const Axis next{x.shape[axis], x.strides[axis], out.strides[axis]};
      Axis& last = axes[count - 1];
      if (next.size == 1) continue;
      if (last.size == 1) {
        last = next;
      } else if (next.x_stride == last.size * last.x_stride && next.out_stride == last.size * last.out_stride) {
        last.size *= next.size;
      } else {
        axes[count++] = next;
      }
    }
    std::swap(axes[0], *std::ranges::max_element(std::span(axes).first(count), {}, &Axis::size));
  }

  std::array<Axis, TensorView::max_rank> axes{};
  int count = 1;
};

}  // namespace

void matmul(const TensorView& x, const Weight& w, const TensorView& out, const MatmulOptions& options) {
  const PackedWeight& weight = w.packed();
  check_matmul(x, weight, out, options);
  if (is_empty(out)) return;
  Backend& backend = weight.device.backend();
  const GgufKernels& kernels = gguf_kernels(backend.target());

  const auto* packed_bias = std::get_if<Weight>(&options.bias);
  const Scratch bias_values(backend, packed_bias != nullptr ? weight.extent.rows * sizeof(float) : 0, options.stream);
  Matrix bias{bias_values.data(), 0, 1, Element::float32};
  if (packed_bias != nullptr) kernels.dequantize(packed_bias->packed(), 0, bias, options.stream);
  if (const auto* view = std::get_if<TensorView>(&options.bias)) bias = matrix_of(*view, 0, 0);

  const RowAxes leading(x, out);
  const Axis& rows = leading.axes[0];
  i64 batches = 1;
  for (int axis = 1; axis < leading.count; ++axis) batches *= leading.axes[axis].size;
  for (i64 batch = 0; batch < batches; ++batch) {
    i64 x_offset = 0;
    i64 out_offset = 0;
    i64 rest = batch;
    for (int axis = 1; axis < leading.count; rest /= leading.axes[axis++].size) {
      x_offset += rest % leading.axes[axis].size * leading.axes[axis].x_stride;
      out_offset += rest % leading.axes[axis].size * leading.axes[axis].out_stride;
    }
    for (i64 first = 0; first < rows.size; first += max_matmul_rows) {
      const i64 count = std::min(max_matmul_rows, rows.size - first);
      const tuning::Case tuned_for = tuning::Case::of(weight.extent, count, x.dtype, options.precision);
      kernels.matmul({weight, count, matrix_of(x, x_offset + first * rows.x_stride, rows.x_stride),
                      matrix_of(out, out_offset + first * rows.out_stride, rows.out_stride), bias, options.precision,
                      options.stream, tuning::choose_plan(backend, tuned_for, options.plan)});
    }
  }
}

}  // namespace rudajit
