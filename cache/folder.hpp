// A cache folder as a whole: what it holds, and removing from it. Only regular files with the cache's own names count.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cache/key.hpp"

namespace rudajit::cache {

using Time = std::chrono::system_clock::time_point;

struct OwnFile {
  std::string name;
  FileKind kind;
  std::uint64_t bytes;
  Time last_used;  ///< the time of last change, which each hit renews
};

/// In no set order. Throws std::system_error.
std::vector<OwnFile> own_files(const std::string& folder);

/// A count of files, and their size.
struct Amount {
  std::size_t files = 0;
  std::uint64_t bytes = 0;

  void add(const OwnFile& file) {
    ++files;
    bytes += file.bytes;
  }
};

/// Of the entries among the files.
Amount amount_of(std::span<const OwnFile> files);

/// Returns whether the file is gone. A leftover stays while someone is building its entry.
bool remove_file(const std::string& folder, const OwnFile& file);

using Spared = std::function<bool(const OwnFile&)>;

/// Removes kernels, least recently used first, until the entries take at most `goal` bytes. Returns what went.
Amount evict(const std::string& folder, std::vector<OwnFile> files, std::uint64_t goal, const Spared& spared);

}  // namespace rudajit::cache
