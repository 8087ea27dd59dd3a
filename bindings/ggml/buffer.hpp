// The backend's buffer type.
//
// ggml asks it for memory in two ways. By size, for a graph's activations: that is plain host memory, so the CPU
// backend reads our results where they lie, and the scheduler copies nothing. For a list of tensors, such as a model's
// weights: if any is quantized, that is a packed buffer, which ggml reaches only through set_tensor and get_tensor.
#pragma once

#include "ggml_api.hpp"
#include "packed_tensor.hpp"

namespace rudajit::ggml {

inline constexpr const char* backend_name = "RUDAJIT";

/// The backend's one device.
ggml_backend_dev_t device();
ggml_backend_buffer_type_t buffer_type();
/// True for buffer_type() and for the type of packed buffers.
bool is_ours(ggml_backend_buffer_type_t type);

/// Null for a tensor that is not a packable one in a packed buffer.
PackedTensor* packed_tensor_of(const ggml_tensor& tensor);

}  // namespace rudajit::ggml
