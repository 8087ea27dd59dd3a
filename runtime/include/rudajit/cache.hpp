// Looking into the disk cache, and tidying it. All of it is safe while other programs use the cache.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rudajit/export.h"

namespace RUDAJIT_API rudajit {

/// Its texts come from a file, and may be any bytes.
struct CacheEntry {
  std::string file;  ///< its name in the folder
  std::uint64_t bytes = 0;
  std::chrono::system_clock::time_point last_used{};
  std::string fault{};       ///< why it would not be loaded; empty for a sound entry
  bool tuned_plans = false;  ///< in place of a kernel
  std::string kernel{};
  std::map<std::string, std::string> parameters{};
  std::string target{};
  std::string compiler{};
};

struct CacheFolder {
  std::string path;
  bool read_only = false;
  std::string fault{};                ///< why it is not used. A writable one that is not there yet has none.
  std::vector<CacheEntry> entries{};  ///< by kernel, parameters and target
};

/// The writable folder, and then the read-only ones. Reads and checks every entry, which does not count as a use.
std::vector<CacheFolder> list_cache();

/// The cap of the writable folder in bytes, from RUDAJIT_CACHE_SIZE.
std::uint64_t cache_cap();

struct PruneOptions {
  std::optional<std::uint64_t> max_bytes{};  ///< in place of the cap
  std::optional<std::chrono::seconds> unused_for{};
};

struct PruneReport {
  std::string path;
  std::size_t damaged = 0;
  std::size_t leftovers = 0;  ///< locks and temporary files of processes that died
  std::size_t evicted = 0;
  std::uint64_t freed_bytes = 0;
  std::size_t entries = 0;  ///< that stay
  std::uint64_t bytes = 0;
};

/// Removes from the writable folder damaged entries, leftovers, kernels that were unused for so long, and then the
/// least recently used beyond the cap. Sound tuned plans, and all files that are not rudajit's, stay.
/// Throws Error if it cannot.
PruneReport prune_cache(const PruneOptions& options = {});

/// Takes bytes, or a number with K, M, G or T, which are powers of 1,024: "1.5G", "500MB". Throws ArgumentError.
std::uint64_t parse_size(std::string_view text);

}  // namespace RUDAJIT_API rudajit
