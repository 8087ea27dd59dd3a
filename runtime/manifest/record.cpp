#include "runtime/manifest/record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <system_error>

#include "cache/file.hpp"
#include "codegen/environment.hpp"
#include "codegen/user_source.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/log.hpp"
#include "runtime/ops/catalog.hpp"

namespace rudajit {
namespace {

/// A holder needs a millisecond. Going on without the lock risks no more than a table that stands twice.
constexpr std::chrono::seconds patience{2};

std::string table_of(const Variant& variant) {
  std::vector<std::string> settings;
  for (const auto& [name, text] : variant.settings()) {
    const bool number = text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos;
    const bool plain = text == "true" || text == "false" || text == "0" || (number && !text.starts_with('0'));
    settings.push_back(fmt::format("{} = {}", name, plain ? text : manifest::quoted(text)));
  }
  const UserSource* source = variant.kernel->user != nullptr ? variant.kernel->user->source : nullptr;
  const std::string name = source != nullptr ? source->path + ':' + source->entry : std::string(variant.kernel->name);
  const std::string text =
      source != nullptr && source->text ? "source = " + manifest::quoted(*source->text) + '\n' : "";
  return fmt::format("[[kernel]]\nname = {}\ntarget = \"{}\"\nparameters = {{ {} }}\n{}", manifest::quoted(name),
                     variant.target.name(), fmt::join(settings, ", "), text);
}

/// The file is only ever appended to, so what a person wrote in it stays.
void add_table(const std::string& path, const std::string& table, bool check_first) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  if (!folder.empty()) cache::create_folders(folder);
  std::optional<cache::FileLock> lock;
  try {
    lock.emplace(path + ".rudajit" + cache::lock_suffix, patience);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the file may be writable all the same
  }
  const std::string text = std::filesystem::is_regular_file(path) ? manifest::read_text(path) : "";
  if (text.find(table) != std::string::npos) return;
  const std::string addition = (text.empty() ? "" : "\n") + table;
  // A slip in the variable must not spoil a file that is something else.
  if (check_first) manifest::read_tables(text + addition);
  cache::append_to_file(path, addition);
}

}  // namespace

void record_use(const Variant& variant) {
  const std::string path = environment("RUDAJIT_RECORD");
  if (path.empty()) return;
  if (variant.kernel->user == nullptr && std::ranges::count(builtin_templates(), variant.kernel) == 0) return;

  enum class State : std::uint8_t { unchecked, usable, given_up };
  const ForkGuard guard;
  static std::mutex mutex;
  static auto& states = *new std::map<std::string, State>;
  const std::scoped_lock lock(mutex);
  State& state = states[path];
  if (state == State::given_up) return;
  const auto give_up = [&](std::string_view reason) {
    state = State::given_up;
    log_warning(fmt::format("RUDAJIT_RECORD: cannot add to {}: {}", path, reason));
  };
  try {
    add_table(path, table_of(variant), state == State::unchecked);
    state = State::usable;
  } catch (const manifest::Mistake& mistake) {
    give_up(fmt::format("it is no manifest, at line {}: {}", mistake.line, mistake.reason));
  } catch (const std::runtime_error& error) {
    give_up(error.what());
  }
}

}  // namespace rudajit
