// Giving back the memory of bytes that have been packed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rudajit::ggml {

/// Frees the whole pages among these bytes. Private memory then reads as zeros, and a shared mapping as before.
void release_pages(std::span<const std::byte> bytes);

/// llama.cpp maps a model whole and leaves it resident, which would hold each weight in memory twice.
class SourceMapping {
 public:
  /// Where `bytes` lie in a shared mapping, makes them no longer resident; at first sight, all of that mapping.
  /// The pages stay in the system's file cache, and come back when they are read. Other memory is left alone.
  void release(std::span<const std::byte> bytes);

 private:
  std::uintptr_t last_start_ = 0;
};

}  // namespace rudajit::ggml
