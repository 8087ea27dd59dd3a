// The devices and models that commands take, and the matrices in a model.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rudajit/gguf.hpp"

namespace rudajit::cli {

/// An empty name gives the GPU where there is one.
Device open_device(const std::string& name);

/// An empty path gives the sample model.
GgufModel open_model(const std::string& path, Device device);

bool holds_values(const GgufTensor& tensor);

/// [N, K] for all the rows of a tensor as one matrix.
std::vector<std::int64_t> matrix_shape(const GgufTensor& tensor);

/// Says on stderr that a tensor of unknown type is left out.
void report_unknown_type(const GgufTensor& tensor);

}  // namespace rudajit::cli
