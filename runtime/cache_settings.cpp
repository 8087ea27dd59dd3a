#include "runtime/cache_settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <mutex>
#include <sstream>

#include "codegen/environment.hpp"
#include "rudajit/cache.hpp"
#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/log.hpp"

namespace rudajit {
namespace {

struct Settings {
  std::mutex mutex;
  std::string chosen_folder;
  std::shared_ptr<cache::DiskCache> cache;
};

Settings& settings() {
  static auto& settings = *new Settings;
  return settings;
}

/// Never a temporary folder, which other users could fill with code.
std::string default_folder() {
  if (std::string folder = environment("RUDAJIT_CACHE_DIR"); !folder.empty()) return folder;
  if (const std::string base = environment("XDG_CACHE_HOME"); base.starts_with('/')) return base + "/rudajit";
  if (const std::string home = environment("HOME"); home.starts_with('/')) return home + "/.cache/rudajit";
  return "";
}

std::vector<std::string> read_only_folders() {
  std::vector<std::string> folders;
  std::istringstream list(environment("RUDAJIT_CACHE_PATH"));
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder);
  }
  return folders;
}

std::uint64_t size_cap() {
  constexpr std::uint64_t default_cap = std::uint64_t{1} << 30;
  const std::string text = environment("RUDAJIT_CACHE_SIZE");
  if (text.empty()) return default_cap;
  try {
    // Some tools take 0 for no limit and others for no cache.
    if (const std::uint64_t cap = parse_size(text); cap > 0) return cap;
    throw Error("RUDAJIT_CACHE_SIZE is 0, but it takes a size above 0, such as 500M or 2G");
  } catch (const ArgumentError& error) {
    throw Error(std::string("RUDAJIT_CACHE_SIZE: ") + error.what());
  }
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  constexpr std::string_view prefixes = "KMGT";
  double number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr;
  std::string unit(std::find_if(end, text.end(), [](char c) { return c != ' '; }), text.end());
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::toupper(c); });
  if (const std::size_t power = unit.empty() ? prefixes.npos : prefixes.find(unit[0]); power != prefixes.npos) {
    number = std::ldexp(number, 10 * static_cast<int>(power + 1));
    unit.erase(0, unit.ends_with("IB") ? 2 : 1);
  }
  if (std::isnan(number) || number < 0 || number >= 0x1p62 || (!unit.empty() && unit != "B")) {
    throw ArgumentError(fmt::format("got {:?}, but it takes a size such as 500M or 2G", text));
  }
  return static_cast<std::uint64_t>(number);
}

std::shared_ptr<cache::DiskCache> current_disk_cache() {
  const ForkGuard guard;
  auto& [mutex, chosen_folder, cache] = settings();
  const std::scoped_lock lock(mutex);
  const cache::Folders folders{.writable = chosen_folder.empty() ? default_folder() : chosen_folder,
                               .read_only = read_only_folders()};
  const std::uint64_t cap = size_cap();
  if (!cache || cache->folders() != folders || cache->cap() != cap) {
    cache = std::make_shared<cache::DiskCache>(folders, log_warning, cache::DiskCache::default_patience, cap);
  }
  return cache;
}

void set_cache_dir(const std::string& path) {
  const ForkGuard guard;
  const std::scoped_lock lock(settings().mutex);
  settings().chosen_folder = path;
}

bool may_compile() {
  const std::string mode = environment("RUDAJIT_COMPILE");
  if (mode.empty() || mode == "never") return mode.empty();
  throw Error("RUDAJIT_COMPILE is \"" + mode + "\", but it takes only \"never\"");
}

}  // namespace rudajit
