// ggml's FLASH_ATTN_EXT for long prompts, where it is most of what the matrix products leave.
#pragma once

#include "ggml_api.hpp"

namespace rudajit::ggml {

bool claims_attention(const ggml_tensor& node);
/// Runs a node that is claimed.
void attend(const ggml_tensor& node);

}  // namespace rudajit::ggml
