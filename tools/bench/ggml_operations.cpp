// ggml's side of the operations other than matmul.
#include <memory>
#include <numeric>

#include "tools/bench/ggml_peer.hpp"
#include "tools/bench/operation_case.hpp"

namespace rudajit::bench {
namespace {

/// ggml dequantizes by gathering every row.
ggml_tensor* apply(ggml_context* context, Operation operation, ggml_tensor* weight, ggml_tensor* x,
                   ggml_tensor* indices) {
  if (selects(operation)) return ggml_mul_mat_id(context, weight, x, indices);
  if (operation == Operation::add) return ggml_add(context, x, weight);
  if (operation == Operation::multiply) return ggml_mul(context, x, weight);
  return ggml_get_rows(context, weight, indices);
}

}  // namespace

bool GgmlPeer::set_weight(const OperationWeight& w) {
  const auto use = [&](ggml_context* context, ggml_tensor* weight) {
    return apply(context, w.operation, weight, ggml_new_tensor_1d(context, GGML_TYPE_F32, w.shape.k),
                 ggml_new_tensor_1d(context, GGML_TYPE_I32, 1));
  };
  if (!is_elementwise(w.operation)) {
    return set_weights({w.blocks, w.format, w.shape.n, w.shape.k}, w.matrices, w.copies, use);
  }
  // It adds no quantized row, so it gets the values.
  const std::vector<float> values = w.decode(0);
  return set_weights({std::as_bytes(std::span(values)), Format::named("f32"), 1, w.shape.k}, 1, 1, use);
}

Contender GgmlPeer::contender(const OperationCase& batch) {
  const Operation operation = batch.weight.operation;
  const std::int64_t k = batch.weight.shape.k;
  std::vector<std::int32_t> indices = batch.indices;
  if (indices.empty()) {
    indices.resize(batch.out.n);
    std::iota(indices.begin(), indices.end(), 0);
  }
  set_activations(batch.x, {batch.out.k, k}, batch.out.n, std::ssize(indices));
  ggml_backend_tensor_set(indices_, indices.data(), 0, ggml_nbytes(indices_));

  return checked_contender(
      batch.calls,
      [&](ggml_context* context, int call) {
        ggml_tensor* x = nullptr;
        if (takes_activations(operation)) {
          x = selects(operation) ? ggml_new_tensor_3d(context, GGML_TYPE_F32, k, 1, batch.rows)
                                 : ggml_new_tensor_2d(context, GGML_TYPE_F32, k, batch.rows);
          ggml_backend_tensor_alloc(operand_buffer_.get(), x, x_->data);
        }
        ggml_tensor* picks = selects(operation) ? ggml_new_tensor_2d(context, GGML_TYPE_I32, batch.slots, batch.rows)
                                                : ggml_new_tensor_1d(context, GGML_TYPE_I32, batch.out.n);
        ggml_backend_tensor_alloc(operand_buffer_.get(), picks,
                                  static_cast<std::int32_t*>(indices_->data) + call * batch.out.n % indices.size());
        return apply(context, operation, weights_[call % weights_.size()], x, picks);
      },
      [&](const ReadRow& read_row) { return batch.error(read_row); });
}

}  // namespace rudajit::bench
