// Which level of CPU serves a call. It is the CPU's own, unless a cache was warmed for lower ones only.
// docs/cache.md states the rule. A GPU needs none of this: see find_binary.
#pragma once

#include <functional>

#include "codegen/variant.hpp"
#include "rudajit/device.hpp"
#include "rudajit/kernels.hpp"

namespace rudajit {

/// Decided once for each variant. `on` gives the variant that stands in its place on another target.
CpuLevel best_level(const Variant& variant, const std::function<Variant(const Target&)>& on);

/// The plan for a device's target, or for the level that serves in its place. `main_variant` picks one variant of a
/// plan, by which it is looked for in the caches. A warm call takes no lock and no allocation.
template <class PlanFor, class MainVariant>
auto best_plan(const Target& own, const PlanFor& plan_for, const MainVariant& main_variant) {
  auto plan = plan_for(own);
  if (own.is_cuda()) return plan;
  const auto on = [&](const Target& target) -> Variant { return std::invoke(main_variant, plan_for(target)); };
  const CpuLevel level = best_level(std::invoke(main_variant, plan), std::cref(on));
  if (level != own.cpu) plan = plan_for(Target{.cpu = level});
  return plan;
}

/// The device to pack such a weight for: this one, or the CPU at the level that serves in its place.
Device best_device(const Device& device, const WeightType& weight);

}  // namespace rudajit
