#include "rudajit/operations.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit {

void dequantize(const Weight& w, const TensorView& out, Stream stream) {
  const PackedWeight& weight = w.packed();
  check_output("out", out, weight.device);
  check_activation("out", out);
  check_shape("out", out, weight.shape);
  if (weight.extent.empty()) return;

  const GgufKernels& kernels = gguf_kernels(weight.device.backend().target());
  const i64 row_stride = out.rank > 1 ? out.strides[out.rank - 2] : 0;
  for (i64 matrix = 0; matrix < weight.extent.count; ++matrix) {
    i64 offset = 0;
    i64 rest = matrix;
    for (int axis = out.rank - 3; axis >= 0; rest /= out.shape[axis--])
      offset += rest % out.shape[axis] * out.strides[axis];
    kernels.dequantize(weight, matrix, matrix_of(out, offset, row_stride), stream);
  }
}

}  // namespace rudajit
