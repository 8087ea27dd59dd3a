#include "cache/disk_cache.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "cache/file.hpp"
#include "cache/size_cap.hpp"

namespace rudajit::cache {
namespace {

constexpr const char* no_folder =
    "there is no cache folder, so every process compiles again: set RUDAJIT_CACHE_DIR or HOME";

std::string entry_path(const std::string& folder, const Key& key) { return folder + '/' + key.file_name(); }

}  // namespace

std::string distrust(const std::string& path) {
  return "not using " + path + ": every user can write to it, and a cache holds executable code (chmod o-w)";
}

Amount survey(const std::string& folder, bool for_writing) {
  if (folder.empty()) throw std::runtime_error(no_folder);
  if (everyone_can_write(folder)) throw std::runtime_error(distrust(folder));
  try {
    if (for_writing) {
      create_folders(folder);
      if (access(folder.c_str(), W_OK) != 0) throw std::system_error(errno, std::generic_category());
    }
    return amount_of(own_files(folder));
  } catch (const std::system_error& error) {
    throw std::runtime_error(folder + ": " + error.code().message());
  }
}

DiskCache::DiskCache(Folders folders, Warn warn, std::chrono::milliseconds patience, std::uint64_t cap)
    : folders_(std::move(folders)), warn_(std::move(warn)), patience_(patience), cap_(cap) {}

std::optional<Entry> DiskCache::find(const Key& key, const Accept& accept, Access access) {
  const auto from = [&](const std::string& folder) {
    std::optional<Entry> entry = read(folder, key);
    if (entry && accept && !accept(*entry)) entry.reset();
    return entry;
  };
  if (auto entry = from(folders_.writable)) {
    if (access == Access::use) touch(entry_path(folders_.writable, key));
    return entry;
  }
  for (const std::string& folder : folders_.read_only) {
    if (auto entry = from(folder)) return entry;
  }
  return std::nullopt;
}

DiskCache::Result DiskCache::find_or_build(const Key& key, const std::function<Entry()>& build, const Accept& accept) {
  if (auto entry = find(key, accept)) return {.entry = std::move(*entry), .origin = Origin::found};

  std::optional<FileLock> lock;
  if (try_writing([&] { create_folders(folders_.writable); })) {
    try {
      lock.emplace(entry_path(folders_.writable, key) + lock_suffix, patience_);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The lock only saves work, and some file systems have none. If the folder is at fault, storing says so.
    }
    if (auto entry = find(key, accept)) return {.entry = std::move(*entry), .origin = Origin::found};
  }

  Entry entry = build();
  const Origin origin = store(key, entry);
  return {.entry = std::move(entry), .origin = origin};
}

std::shared_ptr<const void> DiskCache::pin(const std::vector<Key>& keys) {
  const auto names = std::make_shared<Names>();
  for (const Key& key : keys) names->insert(key.file_name());
  const std::scoped_lock lock(room_mutex_);
  std::erase_if(pins_, [](const auto& pin) { return pin.expired(); });
  pins_.push_back(names);
  return names;
}

DiskCache::Origin DiskCache::store(const Key& key, const Entry& entry) {
  const std::string& folder = folders_.writable;
  const std::string bytes = encode(key, entry);
  const auto pinned = [&](const OwnFile& file) {
    return std::ranges::any_of(pins_, [&](const auto& pin) {
      const auto names = pin.lock();
      return names && names->contains(file.name);
    });
  };
  Origin origin = Origin::not_stored;
  try_writing([&] {
    replace_file(entry_path(folder, key), bytes);
    const std::scoped_lock lock(room_mutex_);
    origin = make_room(folder, key, bytes.size(), cap_, pinned) ? Origin::stored : Origin::no_room;
  });
  if (origin == Origin::no_room) {
    warn_once(folder, "the cache " + folder + " has no room for an entry of " + std::to_string(bytes.size()) +
                          " bytes within its cap of " + std::to_string(cap_) + ": raise RUDAJIT_CACHE_SIZE");
  }
  return origin;
}

bool DiskCache::trusted(const std::string& path) {
  if (!everyone_can_write(path)) return true;
  warn_once(path, distrust(path));
  return false;
}

std::optional<Entry> DiskCache::read(const std::string& folder, const Key& key) {
  const std::string path = entry_path(folder, key);
  if (folder.empty() || !trusted(folder) || !trusted(path)) return std::nullopt;
  const std::optional<std::string> bytes = read_file(path, max_entry_bytes);
  if (!bytes) return std::nullopt;
  std::optional<Entry> entry = decode(key, *bytes);
  if (!entry) warn_once(path, "ignoring the damaged cache entry " + path);
  return entry;
}

bool DiskCache::try_writing(const std::function<void()>& write) {
  const std::string& folder = folders_.writable;
  if (folder.empty()) {
    warn_once(folder, no_folder);
    return false;
  }
  if (!trusted(folder)) return false;
  try {
    write();
    return true;
  } catch (const std::system_error& error) {
    warn_once(folder, "cannot write to the cache " + folder + ", so every process compiles again: " + error.what());
    return false;
  }
}

void DiskCache::warn_once(const std::string& subject, const std::string& message) {
  const std::scoped_lock lock(warned_mutex_);
  if (warned_.insert(subject).second) warn_(message);
}

}  // namespace rudajit::cache
