#include "codegen/target.hpp"

#include <algorithm>
#include <array>
#include <vector>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "rudajit/error.hpp"

namespace rudajit {
namespace {

/// In the order of CpuLevel.
constexpr std::array<std::string_view, 7> cpu_names{"x86-64",         "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni",
                                                    "x86-64-v4-bf16", "armv8-a",   "armv8.2-a"};

struct Gpu {
  int sm;
  int shared_kib;
};

constexpr std::array<Gpu, 12> gpus{{{75, 64},
                                    {80, 163},
                                    {86, 99},
                                    {87, 163},
                                    {88, 99},
                                    {89, 99},
                                    {90, 227},
                                    {100, 227},
                                    {103, 227},
                                    {110, 227},
                                    {120, 99},
                                    {121, 99}}};
constexpr int first_arch_specific_sm = 90;
constexpr int least_shared_kib = 64;
constexpr std::string_view simulated_prefix = "sim:";

std::vector<Target> real_targets() {
  std::vector<Target> targets;
  targets.reserve(cpu_names.size() + (2 * gpus.size()));
  for (std::size_t level = 0; level < cpu_names.size(); ++level) {
    targets.push_back({.cpu = static_cast<CpuLevel>(level)});
  }
  for (const Gpu& gpu : gpus) {
    targets.push_back({.sm = gpu.sm});
    if (gpu.sm >= first_arch_specific_sm) targets.push_back({.sm = gpu.sm, .arch_specific = true});
  }
  return targets;
}

/// The simulator gains nothing from AVX-512, and without it one cache serves more machines.
Target simulation_of(Target gpu) {
  gpu.simulated = true;
  gpu.cpu = cpu_runs(CpuLevel::x86_64_v3) ? CpuLevel::x86_64_v3 : Target::native_cpu().cpu;
  return gpu;
}

}  // namespace

bool cpu_runs(CpuLevel level) {
  switch (level) {
#ifdef __x86_64__
    case CpuLevel::x86_64:
      return true;
    case CpuLevel::x86_64_v3:
      return __builtin_cpu_supports("x86-64-v3");
    case CpuLevel::x86_64_v4:
      return __builtin_cpu_supports("x86-64-v4");
    case CpuLevel::x86_64_v4_vnni:
      return __builtin_cpu_supports("x86-64-v4") && __builtin_cpu_supports("avx512vnni") &&
             __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
             __builtin_cpu_supports("gfni");
    case CpuLevel::x86_64_v4_bf16:
      return cpu_runs(CpuLevel::x86_64_v4_vnni) && __builtin_cpu_supports("avx512bf16");
#else
    case CpuLevel::armv8_a:
      return true;
    case CpuLevel::armv8_2_a:
      return (~getauxval(AT_HWCAP) & (HWCAP_ASIMDDP | HWCAP_ASIMDHP | HWCAP_ASIMDRDM | HWCAP_ATOMICS)) == 0;
#endif
    default:
      return false;
  }
}

Target Target::named(std::string_view name) {
  if (name == "native") return native_cpu();
  std::string names = "native";
  for (const Target& target : real_targets()) {
    if (target.name() == name) return target;
    if (target.is_cuda() && simulation_of(target).name() == name) return simulation_of(target);
    names += ", " + target.name();
  }
  throw ArgumentError("target: \"" + std::string(name) + "\" is none of " + names + ", or sim:sm_XX");
}

Target Target::native_cpu() {
  Target best;
  for (std::size_t level = 0; level < cpu_names.size(); ++level) {
    if (cpu_runs(static_cast<CpuLevel>(level))) best.cpu = static_cast<CpuLevel>(level);
  }
#ifdef __x86_64__
  // Intel's bf16 dot product has half the rate of its f32 multiply-adds.
  if (best.cpu == CpuLevel::x86_64_v4_bf16 && !__builtin_cpu_is("amd")) best.cpu = CpuLevel::x86_64_v4_vnni;
#endif
  return best;
}

std::string Target::name() const {
  if (!is_cuda()) return std::string(cpu_names.at(static_cast<std::size_t>(cpu)));
  return std::string(simulated ? simulated_prefix : "") + "sm_" + std::to_string(sm) + (arch_specific ? "a" : "");
}

int max_shared_bytes(const Target& target) {
  const auto* gpu = std::ranges::find(gpus, target.sm, &Gpu::sm);
  return (gpu == gpus.end() ? least_shared_kib : gpu->shared_kib) * 1024;
}

}  // namespace rudajit
