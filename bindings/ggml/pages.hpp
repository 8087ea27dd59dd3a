// Giving back the memory of bytes that have been packed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

namespace rudajit::ggml {

/// Frees the whole pages among these bytes. Private memory then reads as zeros, and a shared mapping as before.
void release_pages(std::span<const std::byte> bytes);

/// llama.cpp maps a model whole and leaves it resident, which would hold each weight in memory twice.
class SourceMapping {
 public:
  /// Calls `read`. Where `bytes` lie in a shared mapping, they soon cease to be resident; and if that mapping is
  /// new, so does the rest of it. The pages stay in the system's file cache, and come back when they are read.
  void read_once(std::span<const std::byte> bytes, const std::function<void()>& read);

 private:
  std::mutex mutex_;
  std::optional<std::uintptr_t> last_start_;  ///< of the mapping that was last looked up; 0 if it was not shared
  std::vector<std::span<const std::byte>> unreleased_;
  std::size_t unreleased_bytes_ = 0;
};

}  // namespace rudajit::ggml
