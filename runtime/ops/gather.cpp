#include <fmt/format.h>

#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"
#include "runtime/device/status_word.hpp"
#include "runtime/ops/gguf_checks.hpp"
#include "runtime/ops/row_runs.hpp"

namespace rudajit {

void gather(const Weight& w, const TensorView& indices, const TensorView& out, const GatherOptions& options) {
  const PackedWeight& weight = w.packed();
  if (weight.shape.size() != 2 || weight.extent.empty()) {
    throw ArgumentError(
        fmt::format("w has shape [{}]; it must be [N, K], with both above 0", fmt::join(weight.shape, ", ")));
  }
  check_output("out", out, weight.device);
  check_activation("out", out);
  check_indices(indices, out, weight);
  check_rows("out", out, shape_of(indices), weight.extent.width);
  if (is_empty(out)) return;

  Backend& backend = weight.device.backend();
  const StatusWord word(backend, options.status, options.stream);
  const std::array<RowRuns::Member, 2> tensors{{{&out}, {&indices, 0}}};
  const i64 most_rows = max_call_values / weight.extent.width;
  RowRuns(tensors).for_each(most_rows, most_rows, [&](const RowRuns::Run& run) {
    gguf_kernels(backend.target())
        .gather({weight, run.matrices, run.rows, run.indices(1), run.stack(0), word.status(), options.stream});
  });
  word.check([&] { return describe_bad_index(indices, weight.extent.rows); });
}

}  // namespace rudajit
