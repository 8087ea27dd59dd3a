// The models that commands take, and the matrices in them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rudajit/gguf.hpp"

namespace rudajit::cli {

/// An empty path gives the sample model.
GgufModel open_model(const std::string& path, Device device);

/// [N, K] for a tensor of two or more dimensions. A stack of experts is one matrix of all their rows.
std::vector<std::int64_t> matrix_shape(const GgufTensor& tensor);

/// Says on stderr that a tensor of unknown type is left out.
void report_unknown_type(const GgufTensor& tensor);

}  // namespace rudajit::cli
