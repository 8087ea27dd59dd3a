#include "cache/disk_cache.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "cache/file.hpp"

namespace rudajit::cache {
namespace {

constexpr const char* entry_suffix = ".rjk";
constexpr const char* no_folder =
    "there is no cache folder, so every process compiles again: set RUDAJIT_CACHE_DIR or HOME";

std::string entry_path(const std::string& folder, const Key& key) { return folder + '/' + key.hex() + entry_suffix; }

std::string distrust(const std::string& path) {
  return "not using " + path + ": every user can write to it, and a cache holds executable code (chmod o-w)";
}

}  // namespace

Survey survey(const std::string& folder, bool for_writing) {
  if (folder.empty()) throw std::runtime_error(no_folder);
  if (everyone_can_write(folder)) throw std::runtime_error(distrust(folder));
  Survey found;
  try {
    if (for_writing) {
      create_folders(folder);
      if (access(folder.c_str(), W_OK) != 0) throw std::system_error(errno, std::generic_category());
    }
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      std::error_code vanished;
      const std::size_t bytes = file.file_size(vanished);
      if (vanished || file.path().extension() != entry_suffix) continue;
      ++found.entries;
      found.bytes += bytes;
    }
  } catch (const std::system_error& error) {
    throw std::runtime_error(folder + ": " + error.code().message());
  }
  return found;
}

DiskCache::DiskCache(Folders folders, Warn warn, std::chrono::milliseconds patience)
    : folders_(std::move(folders)), warn_(std::move(warn)), patience_(patience) {}

std::optional<Entry> DiskCache::find(const Key& key, const Accept& accept) {
  const auto from = [&](const std::string& folder) {
    std::optional<Entry> entry = read(folder, key);
    if (entry && accept && !accept(*entry)) entry.reset();
    return entry;
  };
  if (auto entry = from(folders_.writable)) return entry;
  for (const std::string& folder : folders_.read_only) {
    if (auto entry = from(folder)) return entry;
  }
  return std::nullopt;
}

DiskCache::Result DiskCache::find_or_build(const Key& key, const std::function<Entry()>& build, const Accept& accept) {
  if (auto entry = find(key, accept)) return {.entry = std::move(*entry), .origin = Origin::found};

  const std::string path = entry_path(folders_.writable, key);
  std::optional<FileLock> lock;
  if (try_writing([&] { create_folders(folders_.writable); })) {
    try {
      lock.emplace(path + ".lock", patience_);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The lock only saves work, and some file systems have none. If the folder is at fault, storing says so.
    }
    if (auto entry = find(key, accept)) return {.entry = std::move(*entry), .origin = Origin::found};
  }

  Entry entry = build();
  const bool stored = try_writing([&] { replace_file(path, encode(key, entry)); });
  return {.entry = std::move(entry), .origin = stored ? Origin::stored : Origin::not_stored};
}

bool DiskCache::trusted(const std::string& path) {
  if (!everyone_can_write(path)) return true;
  warn_once(path, distrust(path));
  return false;
}

std::optional<Entry> DiskCache::read(const std::string& folder, const Key& key) {
  const std::string path = entry_path(folder, key);
  if (folder.empty() || !trusted(folder) || !trusted(path)) return std::nullopt;
  const std::optional<std::string> bytes = read_file(path);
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
