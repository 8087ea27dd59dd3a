// Fills the disk cache ahead of time.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <set>
#include <tuple>

#include "codegen/environment.hpp"
#include "codegen/nvrtc.hpp"
#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "runtime/activations.hpp"
#include "runtime/binaries.hpp"
#include "runtime/cache_settings.hpp"
#include "runtime/device/cpu/parallel_for.hpp"
#include "runtime/device/cuda/gpus.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/manifest/manifest.hpp"
#include "runtime/ops/catalog.hpp"

namespace rudajit {
namespace {

using Origin = cache::DiskCache::Origin;
using Outcome = WarmedVariant::Outcome;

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
  for (const std::string& name : options.targets) add_once(targets, Target::named(name));
  if (targets.empty()) {
    targets.push_back(Target::native_cpu());
    for (const Target& gpu : gpu_targets()) add_once(targets, gpu);
  }
  return targets;
}

void add_model(const Metadata& metadata, std::span<const WeightType> weights, const WarmOptions& options,
               const Target& target, VariantSet& variants) {
  const ModelOutline model{metadata, weights, chosen_or(options.dtypes, activation_types),
                           chosen_or(options.precisions, all_precisions), options.tuning_rows};
  for (const Operation& operation : operations()) {
    std::vector<Variant> more;
    if (operation.add_model_variants != nullptr) operation.add_model_variants(model, target, more);
    variants.add(more);
  }
}

/// Without repeats: a model has hundreds of tensors, of a dozen types.
std::vector<WeightType> types_in(const GgufModel& model) {
  std::vector<WeightType> types;
  std::set<std::tuple<int, std::vector<std::int64_t>, bool>> seen;
  for (const GgufTensor& tensor : model.tensors()) {
    if (tensor.format && seen.emplace(tensor.format->index(), tensor.shape, tensor.big_endian).second) {
      types.push_back({*tensor.format, tensor.shape, tensor.big_endian});
    }
  }
  return types;
}

/// Fills in the report's targets, and what it leaves out.
VariantSet variants_of(const WarmInputs& inputs, const WarmOptions& options, WarmReport& report) {
  const std::vector<Target> targets = targets_of(options);
  const ManifestScope scope{targets, !options.targets.empty(), options.dtypes, options.precisions};
  VariantSet variants;
  for (const std::string& path : inputs.manifests) {
    std::ranges::move(add_manifest(path, manifest::read_text(path), scope, variants),
                      std::back_inserter(report.left_out));
  }
  for (const KernelChoice& kernel : inputs.kernels) add_kernel(kernel, scope, variants);
  for (const Target& target : targets) {
    for (const GgufModel& model : inputs.models) {
      add_model(model.metadata(), types_in(model), options, device_target(target), variants);
    }
    add_model({}, inputs.weights, options, device_target(target), variants);
  }

  std::vector<Target> covered;
  for (const Variant& variant : variants.list()) add_once(covered, device_target(variant.target));
  const bool by_tables = !inputs.manifests.empty() || !inputs.kernels.empty();
  for (const Target& target : targets) {
    if (!by_tables || std::ranges::count(covered, device_target(target)) != 0) {
      add_once(report.targets, device_target(target).name());
    } else if (scope.targets_are_named || covered.empty()) {
      // A gate that passed here would promise what the cache does not hold.
      throw ArgumentError(fmt::format("target: nothing that was given is for {}{}", target.name(),
                                      report.left_out.empty() ? "" : " (" + report.left_out.front() + ")"));
    }
  }
  for (const Target& target : covered) add_once(report.targets, target.name());
  return variants;
}

/// Naming an NVRTC says that the cache is for drivers as old as that, so newer cubins in it do not count.
int max_cuda_for(std::span<const Variant> variants) {
  if (std::ranges::none_of(variants, needs_nvrtc, &Variant::target)) return newest_cuda;
  const ForkGuard guard;
  if (!environment("RUDAJIT_NVRTC").empty()) return open_nvrtc(newest_cuda).cuda_major();
  return driver_cuda_major().value_or(newest_cuda);
}

class Warming {
 public:
  Warming(std::span<const Variant> variants, const WarmOptions& options, WarmReport& report)
      : variants_(variants), options_(options), report_(report), max_cuda_(max_cuda_for(variants)) {
    std::vector<cache::Key> keys;
    for (const Variant& variant : variants) {
      report.variants.emplace_back().description = variant.describe();
      if (options.mode != WarmMode::check) std::ranges::move(cache_keys(variant, max_cuda_), std::back_inserter(keys));
    }
    const ForkGuard guard;
    pins_ = disk_->pin(keys);
  }

  /// Plain threads: a team of another size would make OpenMP rebuild the pool that kernels run on.
  void run() {
    const int total = static_cast<int>(variants_.size());
    std::atomic<int> next = 0;
    int done = 0;
    const auto work = [&] {
      for (int i = next++; i < total && !(options_.interrupted && options_.interrupted()); i = next++) {
        const int cuda_major = warm_one(variants_[i], report_.variants[i]);
        const std::scoped_lock lock(report_mutex_);
        if (cuda_major != 0) report_.oldest_driver = std::max(report_.oldest_driver, first_driver(cuda_major));
        if (options_.progress) options_.progress(++done, total);
      }
    };
    std::vector<std::future<void>> workers(std::min(total, options_.jobs == 0 ? available_cores() : options_.jobs));
    for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
    for (std::future<void>& worker : workers) worker.get();
    if (std::ranges::count(report_.variants, Outcome::compiled, &WarmedVariant::outcome) != 0) check_all_stayed();
  }

 private:
  /// Once one could not be stored, compiling the others would be work for nothing.
  std::optional<Binary> binary_of(const Variant& variant) {
    if (options_.mode == WarmMode::check) return find_binary(variant, max_cuda_, cache::Access::look);
    const bool any_version = options_.mode == WarmMode::build;
    if (auto binary = any_version ? find_binary(variant, max_cuda_) : std::nullopt) return binary;
    if (refusal_ == Origin::stored) {
      Binary binary = build_binary(variant, max_cuda_, any_version);
      if (binary.origin == Origin::found || binary.origin == Origin::stored) return binary;
      refusal_ = binary.origin;
    }
    if (refusal_ == Origin::not_stored) throw Error("the cache cannot be written");
    throw Error(
        fmt::format("all of this does not fit in the cache's cap of {} bytes: raise RUDAJIT_CACHE_SIZE", disk_->cap()));
  }

  /// Returns the major version of CUDA that its binary needs, or 0.
  int warm_one(const Variant& variant, WarmedVariant& report) {
    const auto start = std::chrono::steady_clock::now();
    std::optional<Binary> binary;
    try {
      binary = binary_of(variant);
    } catch (const Error& error) {
      report.outcome = Outcome::failed;
      report.error = error.what();
    }
    report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (!binary) return 0;
    report.outcome = binary->origin == Origin::found ? Outcome::found : Outcome::compiled;
    report.registers = binary->registers;
    report.spill_bytes = binary->spill_bytes;
    report.warnings = binary->warnings;
    return binary->cuda_major;
  }

  /// Pins hold within this process only.
  void check_all_stayed() {
    for (std::size_t i = 0; i < variants_.size(); ++i) {
      WarmedVariant& report = report_.variants[i];
      const bool was_there = report.outcome == Outcome::compiled || report.outcome == Outcome::found;
      if (!was_there || find_binary(variants_[i], max_cuda_, cache::Access::look)) continue;
      report.outcome = Outcome::failed;
      report.error = "another process has removed it from the cache meanwhile";
    }
  }

  std::span<const Variant> variants_;
  const WarmOptions& options_;
  WarmReport& report_;
  int max_cuda_;
  std::shared_ptr<cache::DiskCache> disk_ = current_disk_cache();
  std::shared_ptr<const void> pins_;
  std::mutex report_mutex_;
  std::atomic<Origin> refusal_{Origin::stored};  ///< why one was not stored
};

}  // namespace

WarmReport warm(const WarmInputs& inputs, const WarmOptions& options) {
  if (options.jobs < 0) throw ArgumentError("jobs: got " + std::to_string(options.jobs) + ", but it takes 0 or more");
  WarmReport report;
  const VariantSet variants = variants_of(inputs, options, report);
  Warming(variants.list(), options, report).run();
  return report;
}

WarmReport warm(std::span<const WeightType> weights, const WarmOptions& options) {
  return warm(WarmInputs{.weights = {weights.begin(), weights.end()}}, options);
}

}  // namespace rudajit
