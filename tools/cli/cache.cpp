// rudajit cache: lists, verifies and prunes the disk cache.
#include "rudajit/cache.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/terminal.hpp"

namespace rudajit::cli {
namespace {

std::string size_text(std::uint64_t bytes) {
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, units[unit]);
}

std::uint64_t bytes_of(const CacheFolder& folder) {
  std::uint64_t bytes = 0;
  for (const CacheEntry& entry : folder.entries) bytes += entry.bytes;
  return bytes;
}

std::string time_text(std::chrono::system_clock::time_point time) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
}

std::string_view name_of(const CacheEntry& entry) {
  return entry.tuned_plans ? "(tuned plans)" : std::string_view(entry.kernel);
}

void print_heading(const CacheFolder& folder) {
  fmt::print("{}: {} entries, {}{}\n", printable(folder.path), folder.entries.size(), size_text(bytes_of(folder)),
             folder.read_only ? ", read-only" : " of at most " + size_text(cache_cap()));
  if (!folder.fault.empty()) fmt::print("{}\n", folder.fault);
}

void print_entries(const CacheFolder& folder) {
  static constexpr std::string_view row = "{:<22} {:<15} {:<14} {:>10}  {}\n";
  if (!folder.entries.empty()) fmt::print(row, "template", "target", "compiler", "size", "parameters");
  for (const CacheEntry& entry : folder.entries) {
    std::string details;
    for (const auto& [name, value] : entry.parameters) details += (details.empty() ? "" : " ") + name + '=' + value;
    if (!entry.fault.empty()) details = entry.file + ": " + entry.fault;
    fmt::print(row, printable(name_of(entry)), printable(entry.target), printable(entry.compiler),
               size_text(entry.bytes), printable(details));
  }
}

Json json_of(const CacheFolder& folder, const CacheEntry& entry) {
  return {{"path", folder.path + '/' + entry.file},
          {"template", name_of(entry)},
          {"parameters", entry.parameters},
          {"target", entry.target},
          {"compiler", entry.compiler},
          {"bytes", entry.bytes},
          {"last_used", time_text(entry.last_used)},
          {"fault", entry.fault.empty() ? Json() : Json(entry.fault)}};
}

Json json_of(const std::vector<CacheFolder>& folders) {
  Json list = Json::array();
  for (const CacheFolder& folder : folders) {
    list.push_back({{"path", folder.path},
                    {"read_only", folder.read_only},
                    {"entries", folder.entries.size()},
                    {"bytes", bytes_of(folder)},
                    {"fault", folder.fault.empty() ? Json() : Json(folder.fault)}});
  }
  return {{"folders", list}, {"cap", cache_cap()}};
}

bool list(Json* json) {
  const std::vector<CacheFolder> folders = list_cache();
  Json entries = Json::array();
  for (const CacheFolder& folder : folders) {
    if (json == nullptr) {
      print_heading(folder);
      print_entries(folder);
    } else {
      for (const CacheEntry& entry : folder.entries) entries.push_back(json_of(folder, entry));
    }
  }
  if (json != nullptr) {
    *json = json_of(folders);
    (*json)["entries"] = std::move(entries);
  }
  return true;
}

bool verify(Json* json) {
  const std::vector<CacheFolder> folders = list_cache();
  Json faulty = Json::array();
  std::size_t sound = 0;
  for (const CacheFolder& folder : folders) {
    if (json == nullptr) print_heading(folder);
    for (const CacheEntry& entry : folder.entries) {
      if (entry.fault.empty()) {
        ++sound;
        continue;
      }
      faulty.push_back(json_of(folder, entry));
      if (json == nullptr) fmt::print("{}/{}: {}\n", printable(folder.path), entry.file, entry.fault);
    }
  }
  if (json != nullptr) {
    *json = json_of(folders);
    json->update({{"sound", sound}, {"faulty", faulty}});
  } else {
    fmt::print("{} entries are sound, and {} are not\n", sound, faulty.size());
  }
  return faulty.empty() && std::ranges::all_of(folders, [](const CacheFolder& folder) { return folder.fault.empty(); });
}

bool prune(const PruneOptions& options, Json* json) {
  const PruneReport report = prune_cache(options);
  if (json != nullptr) {
    *json = {{"path", report.path},       {"damaged", report.damaged},         {"leftovers", report.leftovers},
             {"evicted", report.evicted}, {"freed_bytes", report.freed_bytes}, {"entries", report.entries},
             {"bytes", report.bytes}};
  } else {
    fmt::print("{}: removed {} damaged entries, {} others and {} leftovers, which frees {}; {} entries of {} stay\n",
               printable(report.path), report.damaged, report.evicted, report.leftovers, size_text(report.freed_bytes),
               report.entries, size_text(report.bytes));
  }
  return true;
}

class Cache final : public Command {
 public:
  Usage usage() override {
    return {"cache",
            "List, verify or prune the disk cache",
            {{"ACTION", &action_, "list; verify, which fails for a damaged entry; or prune, which removes those", true},
             {"--size", &size_, "prune: the most to keep, such as 200M, or 0 (default: RUDAJIT_CACHE_SIZE)"},
             {"--unused-days", &unused_days_, "prune: also remove what was not used for so many days"}}};
  }

  bool execute(Json* json) override {
    PruneOptions options;
    if (!size_.empty()) options.max_bytes = parse_size(size_);
    if (unused_days_ != 0) options.unused_for = std::chrono::days(unused_days_);
    if (action_ == "prune") return prune(options, json);
    if (action_ != "list" && action_ != "verify") {
      throw ArgumentError(fmt::format("cache takes list, verify or prune, not {:?}", action_));
    }
    if (options.max_bytes || options.unused_for) throw ArgumentError("--size and --unused-days go with prune only");
    return action_ == "list" ? list(json) : verify(json);
  }

 private:
  std::string action_;
  std::string size_;
  int unused_days_ = 0;
};

}  // namespace

std::unique_ptr<Command> cache_command() { return std::make_unique<Cache>(); }

}  // namespace rudajit::cli
