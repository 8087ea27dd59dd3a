#include "runtime/cache_settings.hpp"

#include <mutex>
#include <sstream>

#include "codegen/environment.hpp"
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

}  // namespace

std::shared_ptr<cache::DiskCache> current_disk_cache() {
  const ForkGuard guard;
  auto& [mutex, chosen_folder, cache] = settings();
  const std::scoped_lock lock(mutex);
  const cache::Folders folders{.writable = chosen_folder.empty() ? default_folder() : chosen_folder,
                               .read_only = read_only_folders()};
  if (!cache || cache->folders() != folders) cache = std::make_shared<cache::DiskCache>(folders, log_warning);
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
