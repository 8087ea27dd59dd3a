#include "runtime/binaries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>

#include "codegen/user_source.hpp"
#include "rudajit/error.hpp"
#include "runtime/cache_settings.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/log.hpp"
#include "runtime/manifest/record.hpp"
#include "runtime/stats.hpp"

namespace rudajit {
namespace {

using Origin = cache::DiskCache::Origin;

cache::Entry compile_entry(const Compiler& compiler, const Variant& variant, const Source& source) {
  const auto start = std::chrono::steady_clock::now();
  Compiled compiled = compiler.compile(variant, source, Output::binary);
  const auto time = std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
  count_compile();
  log_info("compiled " + variant.describe() + " in " + std::to_string(time.count()) + " ms");
  if (!compiled.warnings.empty()) log_info(compiled.warnings);
  cache::Entry entry{{"description", variant.describe()},
                     {"template", std::string(variant.kernel->name)},
                     {"target", variant.target.name()},
                     {"compiler", compiled.compiler},
                     {"cuda_major", std::to_string(compiled.cuda_major)},
                     {"registers", std::to_string(compiled.registers)},
                     {"spill_bytes", std::to_string(compiled.spill_bytes)},
                     {"warnings", std::move(compiled.warnings)},
                     {"object", std::move(compiled.code)}};
  for (auto& [name, value] : variant.settings()) entry[std::string(parameter_field) + name] = std::move(value);
  if (!compiled.symbol.empty()) entry["symbol"] = compiled.symbol;
  return entry;
}

int number_in(const std::string& text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Binary binary_in(cache::Entry entry, Origin origin, cache::Access access = cache::Access::use) {
  if (origin == Origin::found && access == cache::Access::use) {
    count_disk_hit();
    log_debug("found " + entry["description"] + " in the cache");
  }
  return {{.code = std::move(entry["object"]),
           .compiler = std::move(entry["compiler"]),
           .warnings = std::move(entry["warnings"]),
           .symbol = std::move(entry["symbol"]),
           .cuda_major = number_in(entry["cuda_major"]),
           .registers = number_in(entry["registers"]),
           .spill_bytes = number_in(entry["spill_bytes"])},
          origin};
}

/// As `rudajit warm` takes it.
std::string kernel_option(const KernelTemplate& kernel) {
  if (kernel.user == nullptr) return std::string(kernel.name);
  const UserSource& source = *kernel.user->source;
  return shell_word((source.text ? "FILE.cu" : source.path) + ':' + source.entry);
}

/// `why` says why it is not compiled now.
[[noreturn]] void report_miss(const Variant& variant, std::string_view why) {
  std::string settings;
  for (const auto& [name, value] : variant.settings()) settings += " --set " + shell_word(name + '=' + value);
  Target device_target = variant.target;
  device_target.arch_specific = false;
  throw Error(fmt::format(
      "{}.\nNo cache holds {}.\nBuild it with: rudajit warm --kernel {}{} --target {}\nFor all that a model needs: "
      "rudajit warm MODEL.gguf --target {}. RUDAJIT_RECORD lists all that a program needs.",
      why, variant.describe(), kernel_option(*variant.kernel), settings, variant.target.name(), device_target.name()));
}

std::optional<Binary> find_kin_binary(Variant variant, int max_cuda) {
  const std::optional<Target> kin = older_kin(variant.target);
  if (!kin) return std::nullopt;
  variant.target = *kin;
  return find_binary(variant, max_cuda);
}

}  // namespace

cache::Key cache_key(const Variant& variant, const Source& source, int cuda_major) {
  const std::vector<std::string> options = compiler_options(variant.target);
  const std::string major = needs_nvrtc(variant.target) ? std::to_string(cuda_major) : "";
  std::vector<std::string_view> parts{cache::format_line, major, source.main};
  parts.insert(parts.end(), options.begin(), options.end());
  for (const TemplateFile& file : source.includes) parts.insert(parts.end(), {file.path, file.digest});
  return cache::Key(parts);
}

std::vector<cache::Key> cache_keys(const Variant& variant, int max_cuda) {
  const Source source = generate_source(variant);
  const int min_cuda = needs_nvrtc(variant.target) ? oldest_cuda : max_cuda;
  std::vector<cache::Key> keys;
  for (int major = max_cuda; major >= min_cuda; --major) keys.push_back(cache_key(variant, source, major));
  return keys;
}

std::optional<Binary> find_binary(const Variant& variant, int max_cuda, cache::Access access) {
  const ForkGuard guard;
  const auto disk = current_disk_cache();
  for (const cache::Key& key : cache_keys(variant, max_cuda)) {
    if (auto entry = disk->find(key, {}, access)) return binary_in(std::move(*entry), Origin::found, access);
  }
  return std::nullopt;
}

Presence presence_of(const Variant& variant) {
  const ForkGuard guard;
  const auto disk = current_disk_cache();
  const std::vector<cache::Key> keys = cache_keys(variant);
  const auto holds_it = [&](const std::string& folder) {
    return std::ranges::any_of(keys, [&](const cache::Key& key) { return disk->read(folder, key).has_value(); });
  };
  if (std::ranges::any_of(disk->folders().read_only, holds_it)) return Presence::read_only;
  return holds_it(disk->folders().writable) ? Presence::writable : Presence::nowhere;
}

// A cubin loads on later GPUs of its major version, unless it is arch-specific or either is a Tegra. sm_80's are no
// use to sm_86 all the same: their plans take more shared memory than it has.
std::optional<Target> older_kin(const Target& target) {
  constexpr std::array<std::pair<int, int>, 3> kin{{{89, 86}, {103, 100}, {121, 120}}};
  for (const auto& [newer, older] : kin) {
    if (target == Target{.sm = newer}) return Target{.sm = older};
  }
  return std::nullopt;
}

Binary build_binary(const Variant& variant, int max_cuda, bool any_version) {
  const ForkGuard guard;
  const Compiler& compiler = compiler_for(variant.target, max_cuda);
  const Source source = generate_source(variant);
  const auto accept = [&](const cache::Entry& entry) {
    return any_version || (entry.contains("compiler") && entry.at("compiler") == compiler.version());
  };
  auto [entry, origin] = current_disk_cache()->find_or_build(
      cache_key(variant, source, compiler.cuda_major()), [&] { return compile_entry(compiler, variant, source); },
      accept);
  return binary_in(std::move(entry), origin);
}

Binary obtain_binary(const Variant& variant, int max_cuda) {
  const ForkGuard guard;
  std::optional<Binary> binary = find_binary(variant, max_cuda);
  if (!binary) binary = find_kin_binary(variant, max_cuda);
  std::string obstacle;
  if (!binary) obstacle = obstacle_to_compiling(variant.target, max_cuda);
  if (!binary && obstacle.empty()) binary = build_binary(variant, max_cuda, true);
  // After the compile, so that no mistake is recorded, and before the error, so that the manifest mends a miss.
  record_use(variant);
  if (!binary) report_miss(variant, obstacle);
  return std::move(*binary);
}

std::string obstacle_to_compiling(const Target& target, int max_cuda) {
  if (!may_compile()) return "RUDAJIT_COMPILE=never forbids compiling";
  try {
    compiler_for(target, max_cuda);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace rudajit
