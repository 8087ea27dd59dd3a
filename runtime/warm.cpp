// Fills the disk cache ahead of time.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <future>
#include <mutex>

#include "codegen/environment.hpp"
#include "codegen/nvrtc.hpp"
#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "runtime/binaries.hpp"
#include "runtime/device/cpu/parallel_for.hpp"
#include "runtime/device/cuda/gpus.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/tuning/variants.hpp"

namespace rudajit {
namespace {

using Origin = cache::DiskCache::Origin;
using Outcome = WarmedVariant::Outcome;

constexpr std::array all_dtypes{DType::float32, DType::float16, DType::bfloat16};
constexpr std::array all_precisions{Precision::exact, Precision::fast};

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

template <class T, std::size_t Count>
std::span<const T> chosen_or(const std::vector<T>& chosen, const std::array<T, Count>& all) {
  return chosen.empty() ? std::span<const T>(all) : std::span<const T>(chosen);
}

std::vector<Target> targets_of(const WarmOptions& options) {
  std::vector<Target> targets;
  for (const std::string& name : options.targets) {
    Target target = Target::named(name);
    target.arch_specific = false;  // as a device's is: the plans choose
    add_once(targets, target);
  }
  if (targets.empty()) {
    targets.push_back(Target::native_cpu());
    for (const Target& gpu : gpu_targets()) add_once(targets, gpu);
  }
  return targets;
}

/// Naming an NVRTC says that the cache is for drivers as old as that, so newer cubins in it do not count.
int max_cuda_for(const std::vector<Target>& targets) {
  if (std::ranges::none_of(targets, needs_nvrtc)) return newest_cuda;
  const ForkGuard guard;
  if (!environment("RUDAJIT_NVRTC").empty()) return open_nvrtc(newest_cuda).cuda_major();
  return driver_cuda_major().value_or(newest_cuda);
}

struct Warmed {
  WarmedVariant report;
  int cuda_major = 0;
};

Warmed warm_one(const Variant& variant, WarmMode mode, int max_cuda) {
  Warmed warmed;
  WarmedVariant& report = warmed.report;
  report.description = variant.describe();
  const auto start = std::chrono::steady_clock::now();
  try {
    std::optional<Binary> binary = mode == WarmMode::rebuild ? std::nullopt : find_binary(variant, max_cuda);
    if (!binary && mode != WarmMode::check) binary = build_binary(variant, max_cuda, mode != WarmMode::rebuild);
    if (binary) {
      if (binary->origin == Origin::not_stored) throw Error("it compiled, but the cache cannot be written");
      report.outcome = binary->origin == Origin::found ? Outcome::found : Outcome::compiled;
      report.registers = binary->registers;
      report.spill_bytes = binary->spill_bytes;
      report.warnings = binary->warnings;
      warmed.cuda_major = binary->cuda_major;
    }
  } catch (const Error& error) {
    report.outcome = Outcome::failed;
    report.error = error.what();
  }
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return warmed;
}

/// Plain threads: a team of another size would make OpenMP rebuild the pool that kernels run on.
std::vector<Warmed> warm_all(const std::vector<Variant>& variants, const WarmOptions& options, int max_cuda) {
  const int total = static_cast<int>(variants.size());
  std::vector<Warmed> results(total);
  std::atomic<int> next = 0;
  std::mutex progress_mutex;
  int done = 0;
  const auto work = [&] {
    for (int i = next++; i < total; i = next++) {
      results[i] = warm_one(variants[i], options.mode, max_cuda);
      const std::scoped_lock lock(progress_mutex);
      if (options.progress) options.progress(++done, total);
    }
  };
  std::vector<std::future<void>> workers(std::min(total, options.jobs == 0 ? available_cores() : options.jobs));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
  return results;
}

}  // namespace

WarmReport warm(std::span<const WeightType> weights, const WarmOptions& options) {
  if (options.jobs < 0) throw ArgumentError("jobs: got " + std::to_string(options.jobs) + ", but it takes 0 or more");
  WarmReport report;
  const std::vector<Target> targets = targets_of(options);
  const std::span<const DType> dtypes = chosen_or(options.dtypes, all_dtypes);
  const std::span<const Precision> precisions = chosen_or(options.precisions, all_precisions);
  std::vector<Variant> variants;
  const auto add = [&](const std::vector<Variant>& more) {
    for (const Variant& variant : more) add_once(variants, variant);
  };
  for (const Target& target : targets) {
    report.targets.push_back(target.name());
    for (const WeightType& weight : weights) add(variants_for(weight, target, dtypes, precisions));
    add(tuning::variants_for(weights, target, dtypes, precisions, options.tuning_rows));
  }

  for (Warmed& warmed : warm_all(variants, options, max_cuda_for(targets))) {
    if (warmed.cuda_major != 0) report.oldest_driver = std::max(report.oldest_driver, first_driver(warmed.cuda_major));
    report.variants.push_back(std::move(warmed.report));
  }
  return report;
}

}  // namespace rudajit
