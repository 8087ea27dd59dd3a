#include <fmt/format.h>

#include <algorithm>

#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"
#include "runtime/device/status_word.hpp"
#include "runtime/ops/gguf_checks.hpp"
#include "runtime/ops/row_runs.hpp"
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
    // Its values are plain floats, which every level of CPU reads.
    const bool on_gpu = bias->device().backend().target().is_cuda() || weight.device.backend().target().is_cuda();
    if (on_gpu && bias->device() != weight.device) {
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
  check_x_and_out(x, out, weight);
  check_rows("out", out, leading_shape(x), weight.extent.rows);
  check_apart("x", x, out);
  check_bias(options, weight, out);
}

void check_selected(const TensorView& x, const PackedWeight& weight, const TensorView& indices, const TensorView& out) {
  if (weight.shape.size() != 3 || weight.extent.count == 0 || weight.extent.width == 0) {
    throw ArgumentError(
        fmt::format("w has shape [{}]; it must be [E, N, K], with E and K above 0", fmt::join(weight.shape, ", ")));
  }
  check_x_and_out(x, out, weight);
  check_indices(indices, out, weight);
  if (indices.rank != 2 || indices.shape[1] > max_selected_rows) {
    throw ArgumentError(fmt::format("indices has shape [{}]; it must be [T, S], with S up to {}",
                                    fmt::join(shape_of(indices), ", "), max_selected_rows));
  }
  if (x.rank != 3 || x.shape[0] != indices.shape[0] || (x.shape[1] == 0 && indices.shape[1] != 0)) {
    throw ArgumentError(fmt::format("x has shape [{}]; it must be [{}, I, {}], with I above 0",
                                    fmt::join(shape_of(x), ", "), indices.shape[0], weight.extent.width));
  }
  check_rows("out", out, shape_of(indices), weight.extent.rows);
  check_apart("x", x, out);
}

Matrix bias_of(const MatmulOptions& options) {
  if (const auto* view = std::get_if<TensorView>(&options.bias)) return matrix_of(*view, 0, 0);
  const auto* weight = std::get_if<Weight>(&options.bias);
  return {weight == nullptr ? nullptr : weight->packed().values.get(), 0, 1, Element::float32};
}

/// A tensor that broadcasts to three axes, from position `first` of the first on.
Stack stack_of(const TensorView& view, i64 first) {
  const i64 stride = stride_from_end(view, 3);
  return {{static_cast<u8*>(view.data) + first * stride * size_of(view.dtype), stride_from_end(view, 2),
           stride_from_end(view, 1), static_cast<Element>(view.dtype)},
          stride};
}

}  // namespace

void matmul(const TensorView& x, const Weight& w, const TensorView& out, const MatmulOptions& options) {
  const PackedWeight& weight = w.packed();
  check_matmul(x, weight, out, options);
  Epilogue epilogue{check_epilogue(options.epilogue, options.operands, out, weight.device)};
  if (is_empty(out)) return;

  Backend& backend = weight.device.backend();
  std::array<RowRuns::Member, RowRuns::most_tensors> tensors{{{&out}, {&x}}};
  for (int i = 0; i < epilogue.kind.operands; ++i) tensors[2 + i] = {&options.operands[i]};
  const RowRuns runs{std::span(tensors).first(2 + epilogue.kind.operands)};
  runs.for_each(1, max_matmul_rows, [&](const RowRuns::Run& run) {
    for (int i = 0; i < epilogue.kind.operands; ++i) epilogue.operands.stacks[i] = run.stack(2 + i);
    const tuning::Case tuned_for = tuning::Case::of(weight.extent, run.rows, x.dtype, options.precision);
    gguf_kernels(backend.target())
        .matmul({weight, run.rows, run.stack(1).first, run.stack(0).first, bias_of(options), options.precision,
                 options.stream, tuning::choose_plan(backend, tuned_for, options.plan),
                 epilogue.kind.expression != 0 ? &epilogue : nullptr});
  });
}

void matmul_selected(const TensorView& x, const Weight& w, const TensorView& indices, const TensorView& out,
                     const SelectedOptions& options) {
  const PackedWeight& weight = w.packed();
  check_selected(x, weight, indices, out);
  Epilogue epilogue{check_epilogue(options.epilogue, options.operands, out, weight.device)};
  if (is_empty(out)) return;

  Backend& backend = weight.device.backend();
  const StatusWord word(backend, options.status, options.stream);
  const i64 tokens = indices.shape[0];
  const i64 slots = indices.shape[1];
  for (i64 first = 0, most = max_selected_rows / slots; first < tokens; first += most) {
    for (int i = 0; i < epilogue.kind.operands; ++i) epilogue.operands.stacks[i] = stack_of(options.operands[i], first);
    gguf_kernels(backend.target())
        .matmul_selected(
            {.weight = weight,
             .tokens = static_cast<int>(std::min(most, tokens - first)),
             .slots = static_cast<int>(slots),
             .inputs = static_cast<int>(std::min<i64>(x.shape[1], slots)),
             .x = stack_of(x, first),
             .indices = {static_cast<const u8*>(indices.data) + first * indices.strides[0] * size_of(indices.dtype),
                         indices.strides[0], indices.strides[1], indices.dtype == DType::int64},
             .out = stack_of(out, first),
             .precision = options.precision,
             .status = word.status(),
             .stream = options.stream,
             .epilogue = epilogue.kind.expression != 0 ? &epilogue : nullptr});
  }
  word.check([&] { return describe_bad_index(indices, weight.extent.count); });
}

}  // namespace rudajit
