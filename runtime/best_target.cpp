#include "runtime/best_target.hpp"

#include <algorithm>
#include <bitset>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "runtime/activations.hpp"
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

/// A use is served where all of its variants are cached, and those of use 0.
struct Needs {
  std::size_t uses;
  std::function<std::vector<Variant>(const Target&, std::size_t use)> variants;
};

using Uses = std::bitset<1 + (activation_types.size() * all_precisions.size())>;

/// A model's tensors ask for the same few variants over and over.
Presence remembered_presence(const Variant& variant) {
  struct Memory {
    std::mutex mutex;
    std::pair<std::shared_ptr<cache::DiskCache>, std::uint64_t> cache_and_compiles;
    std::unordered_map<Variant, Presence, VariantHash> presences;
  };
  static auto& memory = *new Memory;
  const std::pair now{current_disk_cache(), stats().compiled};
  const std::scoped_lock lock(memory.mutex);
  if (std::exchange(memory.cache_and_compiles, now) != now) memory.presences.clear();
  const auto known = memory.presences.find(variant);
  return known != memory.presences.end() ? known->second : memory.presences[variant] = presence_of(variant);
}

Uses served(const Needs& needs, const Target& target, const std::function<bool(const Variant&)>& is_there) {
  Uses uses;
  for (std::size_t use = 0; use < needs.uses && (use == 0 || uses[0]); ++use) {
    uses[use] = std::ranges::all_of(needs.variants(target, use), is_there);
  }
  return uses;
}

/// What a level serves once it is warmed for those uses. Some levels have one kernel for several.
Uses implied(const Needs& needs, const Target& target, Uses warmed) {
  VariantSet built;
  for (std::size_t use = 0; use < needs.uses; ++use) {
    if (warmed[use]) built.add(needs.variants(target, use));
  }
  return served(needs, target, [&](const Variant& variant) { return std::ranges::count(built.list(), variant) != 0; });
}

/// A lower level takes the place of a higher one only if it was warmed for more. In the writable cache it is as
/// likely to be left from an experiment, so there a compile comes first.
Target best_target(const Target& own, const Needs& needs) {
  // A level that was asked for by name stays, and so does a GPU.
  if (own != Target::native_cpu()) return own;
  const ForkGuard guard;
  const auto cached = [](const Variant& variant) { return remembered_presence(variant) != Presence::nowhere; };
  const auto shipped = [](const Variant& variant) { return remembered_presence(variant) == Presence::read_only; };
  Target best = own;
  std::optional<Uses> best_uses;  // most often no lower level is cached, and then the CPU's own is not looked for
  for (int level = static_cast<int>(own.cpu) - 1; level >= 0 && cpu_runs(static_cast<CpuLevel>(level)); --level) {
    const Target lower{.cpu = static_cast<CpuLevel>(level)};
    const Uses uses = served(needs, lower, cached);
    if (uses.none()) continue;
    if (!best_uses) best_uses = served(needs, own, cached);
    if (uses.count() <= best_uses->count() || (uses & ~implied(needs, lower, *best_uses)).none()) continue;
    if (served(needs, lower, shipped) != uses && obstacle_to_compiling(own).empty()) continue;
    best = lower;
    best_uses = uses;
  }
  if (best != own) log_info("the cache lacks kernels for " + own.name() + ", so those for " + best.name() + " serve");
  return best;
}

}  // namespace

CpuLevel best_level(const Variant& variant, const std::function<Variant(const Target&)>& on) {
  static auto& levels = *new VariantTable<CpuLevel, false>;
  return levels.find_or_load(variant, [&] {
    return best_target(variant.target, {1, [&](const Target& target, std::size_t) { return std::vector{on(target)}; }})
        .cpu;
  });
}

// Use 0 is packing, and each of the others an activation type and a precision.
Device best_device(const Device& device, const WeightType& weight) {
  const auto variants = [&](const Target& target, std::size_t use) {
    if (use > 0) {
      return variants_for(weight, target, std::span(activation_types).subspan((use - 1) / all_precisions.size(), 1),
                          std::span(all_precisions).subspan((use - 1) % all_precisions.size(), 1));
    }
    const std::vector<Variant> pack_first = variants_for(weight, target, {}, {});
    return pack_first.empty() ? pack_first : std::vector{pack_first.front()};
  };
  const Target& own = device.backend().target();
  const Target best = best_target(own, {Uses().size(), variants});
  return best == own ? device : Device::open("cpu:" + best.name());
}

}  // namespace rudajit
