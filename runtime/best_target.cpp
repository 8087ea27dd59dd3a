#include "runtime/best_target.hpp"

#include <mutex>
#include <unordered_map>
#include <utility>

#include "runtime/binaries.hpp"
#include "runtime/cache_settings.hpp"
#include "runtime/device/backend.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/log.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/variant_set.hpp"
#include "runtime/variant_table.hpp"

namespace rudajit {
namespace {

/// How well the caches serve on one level. More is better, and the level itself decides between equals.
struct Cover {
  int uses = 0;  ///< 0: none of it is cached
  bool shipped = false;
};

/// A level that was asked for by name stays, and so does a GPU.
bool is_native(const Target& target) { return target == Target::native_cpu(); }

/// Lower levels in the writable cache are as likely to be left from an experiment, so there a compile comes first.
Target best_target(const Target& own, const std::function<Cover(const Target&)>& cover_on) {
  Target best = own;
  Cover most = cover_on(own);
  for (int level = static_cast<int>(own.cpu) - 1; level >= 0 && cpu_runs(static_cast<CpuLevel>(level)); --level) {
    const Target lower{.cpu = static_cast<CpuLevel>(level)};
    const Cover cover = cover_on(lower);
    if (cover.uses <= most.uses || (!cover.shipped && obstacle_to_compiling(own).empty())) continue;
    best = lower;
    most = cover;
  }
  if (best != own) log_info("the cache has no kernels for " + own.name() + ", so those for " + best.name() + " serve");
  return best;
}

/// A model's tensors need the same few variants over and over.
class Presences {
 public:
  Presence of(const Variant& variant) {
    const auto disk = current_disk_cache();
    const std::scoped_lock lock(mutex_);
    if (std::exchange(disk_, disk) != disk) known_.clear();
    if (const auto found = known_.find(variant); found != known_.end()) return found->second;
    return known_[variant] = presence_of(variant);
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<cache::DiskCache> disk_;
  std::unordered_map<Variant, Presence, VariantHash> known_;
};

/// One use is packing, and each activation type and precision whose every variant is there is another.
Cover cover_of(const WeightType& weight, const Target& target) {
  static auto& presences = *new Presences;
  Cover cover{.shipped = true};
  const auto count = [&](std::span<const DType> dtypes, std::span<const Precision> precisions) {
    bool shipped = true;
    for (const Variant& variant : variants_for(weight, target, dtypes, precisions)) {
      const Presence presence = presences.of(variant);
      if (presence == Presence::nowhere) return false;
      shipped = shipped && presence == Presence::read_only;
      if (dtypes.empty()) break;  // the first packs
    }
    ++cover.uses;
    cover.shipped = cover.shipped && shipped;
    return true;
  };
  if (!count({}, {})) return {};
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    for (const Precision precision : {Precision::exact, Precision::fast}) count({&dtype, 1}, {&precision, 1});
  }
  return cover;
}

}  // namespace

CpuLevel best_level(const Variant& variant, const std::function<Variant(const Target&)>& on) {
  static auto& levels = *new VariantTable<CpuLevel, false>;
  return levels.find_or_load(variant, [&] {
    if (!is_native(variant.target) || presence_of(variant) != Presence::nowhere) return variant.target.cpu;
    const auto cover_on = [&](const Target& target) {
      const Presence presence = presence_of(on(target));
      return Cover{.uses = presence == Presence::nowhere ? 0 : 1, .shipped = presence == Presence::read_only};
    };
    return best_target(variant.target, cover_on).cpu;
  });
}

Device best_device(const Device& device, const WeightType& weight) {
  const Target& own = device.backend().target();
  if (!is_native(own)) return device;
  const ForkGuard guard;
  const Target best = best_target(own, [&](const Target& target) { return cover_of(weight, target); });
  return best == own ? device : Device::open("cpu:" + best.name());
}

}  // namespace rudajit
