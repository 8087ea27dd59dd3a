// The delta rule's kernels and launches on a GPU.
#pragma once

#include <span>

#include "runtime/device/backend.hpp"
#include "runtime/ops/delta_rule/plan.hpp"

namespace rudajit::delta_rule {

Plan plan_for_gpu(const Problem& problem, const Target& target);

/// `stops` are the call's, in the host's memory.
void launch_on_gpu(Backend& backend, const Problem& problem, const Plan& plan, std::span<const Stop> stops, Call& call,
                   Stream stream);

/// What carries more than a few stops to a GPU.
Variant stops_variant(const Target& target);

std::vector<const KernelTemplate*> cuda_templates();

}  // namespace rudajit::delta_rule
