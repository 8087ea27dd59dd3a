// A file, mapped for reading.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace rudajit::gguf {

/// Copies share the mapping.
class MappedFile {
 public:
  /// Throws Error with the cause alone, for the caller to name the file.
  explicit MappedFile(const std::filesystem::path& path);

  [[nodiscard]] std::span<const std::byte> bytes() const { return {start_.get(), size_}; }
  /// Takes the pages that hold this part out of the process's resident memory. They can still be read.
  void release(std::span<const std::byte> part) const;

 private:
  std::shared_ptr<std::byte> start_;
  std::size_t size_ = 0;
};

}  // namespace rudajit::gguf
