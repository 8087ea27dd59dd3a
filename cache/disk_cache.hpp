// Entries by key on disk, safe among threads and processes. Trouble with the disk never fails a call: it costs a
// rebuild and one warning.
#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/entry.hpp"
#include "cache/key.hpp"

namespace rudajit::cache {

struct Folders {
  std::string writable{};  ///< empty: there is none
  std::vector<std::string> read_only{};

  bool operator==(const Folders&) const = default;
};

struct Survey {
  std::size_t entries = 0;
  std::size_t bytes = 0;
};

/// What a folder holds. One for writing is created. Throws std::runtime_error with the reason if it cannot be used.
Survey survey(const std::string& folder, bool for_writing);

class DiskCache {
 public:
  using Warn = std::function<void(const std::string&)>;
  using Accept = std::function<bool(const Entry&)>;

  enum class Origin : unsigned char { found, stored, not_stored };
  struct Result {
    Entry entry;
    Origin origin;
  };

  /// Longer than any compile, and short enough that a stopped process does not look like a hang.
  static constexpr std::chrono::seconds default_patience{20};

  DiskCache(Folders folders, Warn warn, std::chrono::milliseconds patience = default_patience);

  [[nodiscard]] const Folders& folders() const { return folders_; }

  /// The first sound entry, from the writable folder and then the others, that `accept` (if given) takes.
  std::optional<Entry> find(const Key& key, const Accept& accept = {});

  /// Of all who miss one key at once, one builds. The others wait for it, for at most the patience.
  Result find_or_build(const Key& key, const std::function<Entry()>& build, const Accept& accept = {});

 private:
  bool trusted(const std::string& path);
  std::optional<Entry> read(const std::string& folder, const Key& key);
  bool try_writing(const std::function<void()>& write);
  void warn_once(const std::string& subject, const std::string& message);

  Folders folders_;
  Warn warn_;
  std::chrono::milliseconds patience_;
  std::mutex warned_mutex_;
  std::set<std::string> warned_;
};

}  // namespace rudajit::cache
