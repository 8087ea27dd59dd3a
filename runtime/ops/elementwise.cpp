#include <fmt/format.h>

#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"
#include "runtime/ops/gguf_checks.hpp"
#include "runtime/ops/row_runs.hpp"

namespace rudajit {
namespace {

void combine(const TensorView& x, const PackedWeight& weight, const TensorView& out, bool multiplies, Stream stream) {
  if (weight.extent.count * weight.extent.rows != 1) {
    throw ArgumentError(fmt::format("w has shape [{}]; it must be [K]", fmt::join(weight.shape, ", ")));
  }
  check_x_and_out(x, out, weight);
  check_shape("out", out, shape_of(x));
  check_apart_or_same("x", x, out);
  if (is_empty(out)) return;

  const GgufKernels& kernels = gguf_kernels(weight.device.backend().target());
  const std::array<RowRuns::Member, 2> tensors{{{&out}, {&x}}};
  const i64 most_rows = max_call_values / weight.extent.width;
  RowRuns(tensors).for_each(most_rows, most_rows, [&](const RowRuns::Run& run) {
    kernels.elementwise({weight, multiplies, run.matrices, run.rows, run.stack(1), run.stack(0), stream});
  });
}

}  // namespace

void add(const TensorView& x, const Weight& w, const TensorView& out, Stream stream) {
  combine(x, w.packed(), out, false, stream);
}

void multiply(const TensorView& x, const Weight& w, const TensorView& out, Stream stream) {
  combine(x, w.packed(), out, true, stream);
}

}  // namespace rudajit
