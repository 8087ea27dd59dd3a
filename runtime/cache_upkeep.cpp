// Listing and pruning the disk cache.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <tuple>

#include "cache/file.hpp"
#include "cache/size_cap.hpp"
#include "rudajit/cache.hpp"
#include "rudajit/error.hpp"
#include "runtime/binaries.hpp"
#include "runtime/cache_settings.hpp"
#include "runtime/fork_guard.hpp"

namespace rudajit {
namespace {

using cache::FileKind;
using cache::OwnFile;

constexpr std::string_view damage = "it is damaged";

/// Nothing if it is no entry, or has gone since the folder was listed.
std::optional<CacheEntry> examine(const std::string& folder, const OwnFile& file) {
  const std::optional<cache::Key> key = cache::Key::of_file(file.name);
  if (!key || file.kind == FileKind::leftover) return std::nullopt;
  const std::string path = folder + '/' + file.name;
  CacheEntry entry{
      .file = file.name, .bytes = file.bytes, .last_used = file.last_used, .tuned_plans = file.kind == FileKind::kept};
  const std::optional<std::string> bytes = cache::read_file(path, cache::max_entry_bytes);
  if (!bytes) {
    if (errno == ENOENT) return std::nullopt;
    entry.fault = "it cannot be read";
    return entry;
  }
  std::optional<cache::Entry> fields = cache::decode(*key, *bytes);
  if (!fields) {
    entry.fault = damage;
    return entry;
  }
  if (cache::everyone_can_write(path)) entry.fault = "every user can write to it";
  entry.kernel = (*fields)["template"];
  entry.target = (*fields)["target"];
  entry.compiler = (*fields)["compiler"];
  for (const auto& [name, value] : *fields) {
    if (name.starts_with(parameter_field)) entry.parameters[name.substr(parameter_field.size())] = value;
  }
  return entry;
}

/// A writable folder is made on first need, so one that is not there is empty. Throws Error.
std::vector<OwnFile> files_in(const std::string& folder, bool read_only) try {
  return cache::own_files(folder);
} catch (const std::system_error& error) {
  if (!read_only && error.code() == std::errc::no_such_file_or_directory) return {};
  throw Error("cannot read the cache " + folder + ": " + error.code().message());
}

CacheFolder list_folder(const std::string& path, bool read_only) {
  CacheFolder folder{.path = path, .read_only = read_only};
  if (cache::everyone_can_write(path)) folder.fault = cache::distrust(path);
  try {
    for (const OwnFile& file : files_in(path, read_only)) {
      if (std::optional<CacheEntry> entry = examine(path, file)) folder.entries.push_back(std::move(*entry));
    }
  } catch (const Error& error) {
    folder.fault = error.what();
  }
  std::ranges::sort(folder.entries, {}, [](const CacheEntry& entry) {
    return std::tie(entry.kernel, entry.parameters, entry.target, entry.file);
  });
  return folder;
}

}  // namespace

std::vector<CacheFolder> list_cache() {
  const cache::Folders folders = current_disk_cache()->folders();
  std::vector<CacheFolder> list;
  if (!folders.writable.empty()) list.push_back(list_folder(folders.writable, false));
  for (const std::string& path : folders.read_only) list.push_back(list_folder(path, true));
  return list;
}

std::uint64_t cache_cap() { return current_disk_cache()->cap(); }

PruneReport prune_cache(const PruneOptions& options) {
  const ForkGuard guard;
  const std::string folder = current_disk_cache()->folders().writable;
  if (folder.empty()) throw Error("there is no cache folder to prune: set RUDAJIT_CACHE_DIR or HOME");
  std::vector<OwnFile> files = files_in(folder, false);
  if (!files.empty() && access(folder.c_str(), W_OK) != 0) {
    throw Error("cannot prune the cache " + folder + ": " + std::generic_category().message(errno));
  }

  PruneReport report{.path = folder};
  const auto now = std::chrono::system_clock::now();
  const auto count_for = [&](const OwnFile& file) -> std::size_t* {
    if (file.kind == FileKind::leftover) return &report.leftovers;
    if (const auto entry = examine(folder, file); entry && entry->fault == damage) return &report.damaged;
    const auto unused = std::chrono::duration_cast<std::chrono::seconds>(now - file.last_used);
    const bool stale = file.kind == FileKind::kernel && options.unused_for && unused >= *options.unused_for;
    return stale ? &report.evicted : nullptr;
  };
  std::erase_if(files, [&](const OwnFile& file) {
    std::size_t* count = count_for(file);
    if (count == nullptr || !cache::remove_file(folder, file)) return false;
    ++*count;
    report.freed_bytes += file.bytes;
    return true;
  });

  const cache::Amount before = cache::amount_of(files);
  const cache::Amount evicted = cache::evict(folder, std::move(files), options.max_bytes.value_or(cache_cap()), {});
  cache::forget_tally(folder);
  report.evicted += evicted.files;
  report.freed_bytes += evicted.bytes;
  report.entries = before.files - evicted.files;
  report.bytes = before.bytes - evicted.bytes;
  return report;
}

}  // namespace rudajit
