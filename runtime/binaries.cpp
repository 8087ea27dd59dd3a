#include "runtime/binaries.hpp"

#include <charconv>
#include <chrono>

#include "rudajit/error.hpp"
#include "runtime/cache_settings.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/log.hpp"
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
  return {{"description", variant.describe()},
          {"compiler", compiled.compiler},
          {"cuda_major", std::to_string(compiled.cuda_major)},
          {"registers", std::to_string(compiled.registers)},
          {"spill_bytes", std::to_string(compiled.spill_bytes)},
          {"warnings", std::move(compiled.warnings)},
          {"object", std::move(compiled.code)}};
}

int number_in(const std::string& text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Binary binary_in(cache::Entry entry, Origin origin) {
  if (origin == Origin::found) {
    count_disk_hit();
    log_debug("found " + entry["description"] + " in the cache");
  }
  return {{.code = std::move(entry["object"]),
           .compiler = std::move(entry["compiler"]),
           .warnings = std::move(entry["warnings"]),
           .cuda_major = number_in(entry["cuda_major"]),
           .registers = number_in(entry["registers"]),
           .spill_bytes = number_in(entry["spill_bytes"])},
          origin};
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

std::optional<Binary> find_binary(const Variant& variant, int max_cuda) {
  const ForkGuard guard;
  const Source source = generate_source(variant);
  const auto disk = current_disk_cache();
  const int min_cuda = needs_nvrtc(variant.target) ? oldest_cuda : max_cuda;
  for (int major = max_cuda; major >= min_cuda; --major) {
    if (auto entry = disk->find(cache_key(variant, source, major))) return binary_in(std::move(*entry), Origin::found);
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
  if (auto binary = find_binary(variant, max_cuda)) return std::move(*binary);
  if (!may_compile()) {
    Target device_target = variant.target;
    device_target.arch_specific = false;
    throw Error("RUDAJIT_COMPILE=never, and no cache holds " + variant.describe() +
                ". Build it with: rudajit warm MODEL.gguf --target " + device_target.name());
  }
  return build_binary(variant, max_cuda, true);
}

}  // namespace rudajit
