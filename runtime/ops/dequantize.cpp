#include "rudajit/operations.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit {
namespace {

constexpr i64 max_tall_rows = i64{1} << 26;  // as for a weight's own axis

}  // namespace

void dequantize(const Weight& w, const TensorView& out, Stream stream) {
  const PackedWeight& weight = w.packed();
  check_output("out", out, weight.device);
  check_activation("out", out);
  check_shape("out", out, weight.shape);
  if (weight.extent.empty()) return;

  const GgufKernels& kernels = gguf_kernels(weight.device.backend().target());
  const i64 row_stride = out.rank > 1 ? out.strides[out.rank - 2] : 0;
  // Experts of whole tiles that follow each other in `out` are one tall matrix, which takes one launch.
  const WeightExtent& extent = weight.extent;
  if (out.rank == 3 && extent.rows % slice_rows == 0 && out.strides[0] == extent.rows * row_stride &&
      extent.count * extent.rows <= max_tall_rows) {
    const PackedWeight tall{.extent = {extent.format, 1, extent.count * extent.rows, extent.width},
                            .shape = {},
                            .device = weight.device,
                            .matrix_bytes = extent.count * weight.matrix_bytes,
                            .whole_rows = weight.whole_rows,
                            .memory = weight.memory};
    return kernels.dequantize(tall, 0, matrix_of(out, 0, row_stride), stream);
  }
  for (i64 matrix = 0; matrix < weight.extent.count; ++matrix) {
    i64 offset = 0;
    i64 rest = matrix;
    for (int axis = out.rank - 3; axis >= 0; rest /= out.shape[axis--])
      offset += rest % out.shape[axis] * out.strides[axis];
    kernels.dequantize(weight, matrix, matrix_of(out, offset, row_stride), stream);
  }
}

}  // namespace rudajit
