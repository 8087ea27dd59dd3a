// A small GGUF model that needs no download.
#pragma once

#include <cstddef>
#include <vector>

namespace rudajit::support {

/// A matrix of random blocks in every format, a stack of experts, an embedding and a vector. Under 1 MB, and always the
/// same.
std::vector<std::byte> sample_model();

}  // namespace rudajit::support
