// Entries by key on disk, safe among threads and processes. Trouble with the disk never fails a call: it costs a
// rebuild and one warning.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/entry.hpp"
#include "cache/folder.hpp"
#include "cache/key.hpp"

namespace rudajit::cache {

struct Folders {
  std::string writable{};  ///< empty: there is none
  std::vector<std::string> read_only{};

  bool operator==(const Folders&) const = default;
};

/// What a folder holds. One for writing is created. Throws std::runtime_error with the reason if it cannot be used.
Amount survey(const std::string& folder, bool for_writing);

/// Why a path that every user can write is not used.
std::string distrust(const std::string& path);

/// Whether a reader counts as a use of the entry, which eviction goes by.
enum class Access : std::uint8_t { use, look };

class DiskCache {
 public:
  using Warn = std::function<void(const std::string&)>;
  using Accept = std::function<bool(const Entry&)>;

  enum class Origin : unsigned char { found, stored, not_stored, no_room };
  struct Result {
    Entry entry;
    Origin origin;
  };

  /// Longer than any compile, and short enough that a stopped process does not look like a hang.
  static constexpr std::chrono::seconds default_patience{20};

  static constexpr std::uint64_t no_cap = UINT64_MAX;

  /// `cap` is in bytes, and for the writable folder.
  DiskCache(Folders folders, Warn warn, std::chrono::milliseconds patience = default_patience,
            std::uint64_t cap = no_cap);

  [[nodiscard]] const Folders& folders() const { return folders_; }
  [[nodiscard]] std::uint64_t cap() const { return cap_; }

  /// The first sound entry, from the writable folder and then the others, that `accept` (if given) takes.
  std::optional<Entry> find(const Key& key, const Accept& accept = {}, Access access = Access::use);

  /// The sound entry of one folder. It does not count as a use.
  std::optional<Entry> read(const std::string& folder, const Key& key);

  /// Of all who miss one key at once, one builds. The others wait for it, for at most the patience.
  Result find_or_build(const Key& key, const std::function<Entry()>& build, const Accept& accept = {});

  /// While the result lives, this object evicts none of these entries: it rather stores no more.
  [[nodiscard]] std::shared_ptr<const void> pin(const std::vector<Key>& keys);

 private:
  using Names = std::set<std::string>;

  Origin store(const Key& key, const Entry& entry);
  bool trusted(const std::string& path);
  bool try_writing(const std::function<void()>& write);
  void warn_once(const std::string& subject, const std::string& message);

  Folders folders_;
  Warn warn_;
  std::chrono::milliseconds patience_;
  std::uint64_t cap_;
  std::mutex room_mutex_;  ///< also keeps the threads of a process from listing the folder all at once
  std::vector<std::weak_ptr<const Names>> pins_;
  std::mutex warned_mutex_;
  std::set<std::string> warned_;
};

}  // namespace rudajit::cache
