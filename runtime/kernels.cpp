// Listing the templates, and showing what a variant compiles to.
#include "rudajit/kernels.hpp"

#include "codegen/compiler.hpp"
#include "codegen/disassemble.hpp"
#include "rudajit/error.hpp"
#include "runtime/device/cuda/gpus.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/user/registry.hpp"

namespace rudajit {
namespace {

constexpr Target default_gpu{.sm = 90};

Target target_for(const KernelTemplate& kernel, std::string_view name) {
  if (!name.empty() && name != "native") return Target::named(name);
  if (!kernel.cuda) return Target::native_cpu();
  const std::vector<Target> gpus = gpu_targets();
  return gpus.empty() ? default_gpu : gpus.front();
}

std::vector<int> values_for(const KernelTemplate& kernel, std::map<std::string, std::string> given) {
  std::vector<int> values;
  std::string names;
  for (const Parameter& parameter : kernel.parameters) {
    const auto text = given.extract(std::string(parameter.name));
    values.push_back(text ? parameter.parse(text.mapped()) : parameter.default_value);
    names.append(names.empty() ? "" : ", ").append(parameter.name);
  }
  if (!given.empty()) {
    throw ArgumentError(std::string(kernel.name) + " has no parameter \"" + given.begin()->first + "\". It has " +
                        (names.empty() ? "none" : names));
  }
  return values;
}

}  // namespace

std::vector<KernelInfo> kernels() {
  std::vector<KernelInfo> list;
  for (const KernelTemplate* kernel : builtin_templates()) {
    KernelInfo info{.name = std::string(kernel->name),
                    .summary = std::string(kernel->summary),
                    .cuda = kernel->cuda,
                    .parameters = {}};
    for (const Parameter& parameter : kernel->parameters) {
      info.parameters.push_back({.name = std::string(parameter.name),
                                 .accepts = parameter.accepts(),
                                 .default_value = parameter.text(parameter.default_value)});
    }
    list.push_back(std::move(info));
  }
  return list;
}

std::string emit(std::string_view kernel, const std::map<std::string, std::string>& parameters, std::string_view target,
                 Stage stage) {
  const bool is_users = names_user_file(kernel);
  const KernelTemplate* chosen =
      is_users ? &specialized(user_template_named(kernel), parameters)
               : &template_named(kernel, target.empty() ? stage == Stage::ptx : Target::named(target).is_cuda());
  const Variant variant(*chosen, target_for(*chosen, target),
                        is_users ? std::vector<int>() : values_for(*chosen, parameters));
  const Source source = generate_source(variant);
  if (stage == Stage::source) return source.main;

  const bool cubin = needs_nvrtc(variant.target);
  if (stage == Stage::ptx && !cubin) {
    throw ArgumentError("stage: " + variant.target.name() + " has no ptx, only source, asm and binary");
  }
  const bool as_text = stage == (cubin ? Stage::ptx : Stage::assembly);
  const ForkGuard guard;
  const std::string code =
      compiler_for(variant.target).compile(variant, source, as_text ? Output::text : Output::binary).code;
  return cubin && stage == Stage::assembly ? disassemble_cubin(code) : code;
}

}  // namespace rudajit
