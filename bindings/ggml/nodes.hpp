// The nodes of a ggml graph that the backend takes.
#pragma once

#include "ggml_api.hpp"

namespace rudajit::ggml {

/// True for MUL_MAT, MUL_MAT_ID and GET_ROWS on a whole quantized weight that is, or may yet be, in our buffers; and
/// for the nodes that compute nothing, since the scheduler wants a backend for each tensor of ours.
bool claims(const ggml_tensor& node);

/// Runs a node that is claimed. Throws what rudajit throws.
void compute(const ggml_tensor& node);

}  // namespace rudajit::ggml
