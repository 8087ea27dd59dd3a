#include "nodes.hpp"

#include <algorithm>
#include <string>

#include "buffer.hpp"
#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"

namespace rudajit::ggml {
namespace {

bool has_whole_strides(const ggml_tensor& tensor) {
  return std::ranges::all_of(tensor.nb, [&](size_t bytes) { return bytes % ggml_type_size(tensor.type) == 0; });
}

/// ggml lists its axes innermost first.
template <class Element = std::byte>
Element* address_of(const ggml_tensor& tensor, std::int64_t i0, std::int64_t i1 = 0, std::int64_t i2 = 0,
                    std::int64_t i3 = 0) {
  const std::size_t offset = (i0 * tensor.nb[0]) + (i1 * tensor.nb[1]) + (i2 * tensor.nb[2]) + (i3 * tensor.nb[3]);
  return reinterpret_cast<Element*>(static_cast<std::byte*>(tensor.data) + offset);
}

/// The tensor's `rank` innermost axes, from `data` on.
TensorView view_of(const ggml_tensor& tensor, int rank, void* data) {
  TensorView view;
  view.data = data;
  view.dtype = tensor.type == GGML_TYPE_I32 ? DType::int32 : DType::float32;
  view.rank = rank;
  for (int axis = 0; axis < rank; ++axis) {
    view.shape[rank - 1 - axis] = tensor.ne[axis];
    view.strides[rank - 1 - axis] = tensor.nb[axis] / size_of(view.dtype);
  }
  return view;
}

TensorView view_of(const ggml_tensor& tensor, int rank) { return view_of(tensor, rank, tensor.data); }

/// ggml rounds activations to 8 bits too, unless the graph asks for more.
Precision precision_of(const ggml_tensor& node) {
  const ggml_prec least = ggml_prec_get_src(&node, 1);
  return least == GGML_PREC_UNDEFINED || least >= GGML_PREC_Q8 ? Precision::fast : Precision::exact;
}

void multiply_matrices(const ggml_tensor& node, const Packed& packed) {
  const ggml_tensor& w = *node.src[0];
  const ggml_tensor& x = *node.src[1];
  const MatmulOptions options{.precision = precision_of(node)};
  if (packed.matrices.size() == 1) {
    matmul(view_of(x, 4), packed.whole, view_of(node, 4), options);
    return;
  }
  // Each matrix serves a run of neighbouring positions, on both outer axes.
  const std::int64_t run2 = x.ne[2] / w.ne[2];
  const std::int64_t run3 = x.ne[3] / w.ne[3];
  for (std::int64_t i3 = 0; i3 < w.ne[3]; ++i3) {
    for (std::int64_t i2 = 0; i2 < w.ne[2]; ++i2) {
      const auto share_of = [&](const ggml_tensor& tensor) {
        TensorView view = view_of(tensor, 4, address_of(tensor, 0, 0, i2 * run2, i3 * run3));
        view.shape[0] = run3;
        view.shape[1] = run2;
        return view;
      };
      matmul(share_of(x), packed.matrices[(i3 * w.ne[2]) + i2], share_of(node), options);
    }
  }
}

/// ggml's id of -1 asks for a row of zeros.
void zero_skipped_rows(const ggml_tensor& node) {
  const ggml_tensor& ids = *node.src[2];
  const std::int64_t experts = node.src[0]->ne[2];
  for (std::int64_t token = 0; token < ids.ne[1]; ++token) {
    for (std::int64_t slot = 0; slot < ids.ne[0]; ++slot) {
      const std::int32_t id = *address_of<std::int32_t>(ids, slot, token);
      if (id == -1) {
        std::fill_n(address_of<float>(node, 0, slot, token), node.ne[0], 0.0F);
      } else if (id < 0 || id >= experts) {
        throw IndexError("an expert's id is " + std::to_string(id) + "; it must be from -1 to " +
                         std::to_string(experts - 1));
      }
    }
  }
}

void multiply_experts(const ggml_tensor& node, const Packed& packed) {
  std::int32_t out_of_range = 0;
  matmul_selected(view_of(*node.src[1], 3), packed.whole, view_of(*node.src[2], 2), view_of(node, 3),
                  {.precision = precision_of(node), .status = &out_of_range});
  if (out_of_range != 0) zero_skipped_rows(node);
}

void gather_rows(const ggml_tensor& node, const Packed& packed) {
  const ggml_tensor& ids = *node.src[1];
  for (std::int64_t i2 = 0; i2 < ids.ne[2]; ++i2) {
    for (std::int64_t i1 = 0; i1 < ids.ne[1]; ++i1) {
      gather(packed.matrices[(i2 * ids.ne[1]) + i1], view_of(ids, 1, address_of(ids, 0, i1, i2)),
             view_of(node, 2, address_of(node, 0, 0, i1, i2)));
    }
  }
}

using WeightOperation = void (*)(const ggml_tensor& node, const Packed& packed);

/// Null for a node that is none.
WeightOperation weight_operation_of(const ggml_tensor& node) {
  if (node.op == GGML_OP_MUL_MAT) return multiply_matrices;
  if (node.op == GGML_OP_MUL_MAT_ID) return multiply_experts;
  return node.op == GGML_OP_GET_ROWS ? gather_rows : nullptr;
}

}  // namespace

bool claims(const ggml_tensor& node) {
  if (ggml_op_is_empty(node.op)) return true;
  if (weight_operation_of(node) == nullptr) return false;
  const ggml_tensor& w = *node.src[0];
  const ggml_tensor& x = *node.src[1];
  if (node.op == GGML_OP_MUL_MAT_ID && w.ne[2] == 1) return false;  // packed as a matrix, not as a stack
  const bool may_be_ours = w.buffer != nullptr ? is_ours(w.buffer->buft) : (w.flags & GGML_TENSOR_FLAG_INPUT) == 0;
  return may_be_ours && is_packable(w) && x.type == (node.op == GGML_OP_GET_ROWS ? GGML_TYPE_I32 : GGML_TYPE_F32) &&
         node.type == GGML_TYPE_F32 && has_whole_strides(x);
}

void compute(const ggml_tensor& node) {
  if (ggml_op_is_empty(node.op) || ggml_is_empty(&node)) return;
  const WeightOperation operation = weight_operation_of(node);
  if (operation == nullptr || !is_packable(*node.src[0])) {
    throw ArgumentError(std::string("this backend does not take that ") + ggml_op_name(node.op));
  }
  const ggml_tensor& w = *node.src[0];
  if (PackedTensor* tensor = packed_tensor_of(w)) {
    operation(node, tensor->packed());
  } else {
    // It had no buffer when it was claimed, and has since been put among the activations.
    operation(node, Packed(w, {static_cast<const std::byte*>(w.data), ggml_nbytes(&w)}));
  }
}

}  // namespace rudajit::ggml
