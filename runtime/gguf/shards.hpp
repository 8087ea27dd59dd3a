// The files of a model. A set of shards is named PREFIX-00001-of-00003.gguf and so on, in one folder.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/gguf/header.hpp"
#include "runtime/gguf/mapped_file.hpp"

namespace rudajit::gguf {

struct Shard {
  MappedFile file;
  Header header;
};

/// In order, given any one of them. A whole model is one shard. Throws Error, for the caller to name `path`.
std::vector<Shard> open_shards(const std::filesystem::path& path);

}  // namespace rudajit::gguf
