// One GGUF file's header, checked against the file that holds it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "rudajit/gguf.hpp"
#include "runtime/gguf/metadata.hpp"

namespace rudajit::gguf {

struct StoredTensor {
  GgufTensor tensor;
  std::span<const std::byte> blocks;  ///< within the file; empty for an unknown type
};

struct Header {
  StoredMetadata metadata;
  std::vector<StoredTensor> tensors;
};

/// Touches no tensor's data. Throws Error with the cause alone, for the caller to name the file.
Header read_header(std::span<const std::byte> file);

}  // namespace rudajit::gguf
