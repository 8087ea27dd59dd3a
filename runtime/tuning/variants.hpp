// What warming builds beside the default plans.
#pragma once

#include <span>
#include <vector>

#include "codegen/variant.hpp"
#include "rudajit/kernels.hpp"

namespace rudajit::tuning {

/// Of the plans that were tuned for these weights on any device of this target, and of every plan that tuning tries at
/// `tuning_rows`. May hold repeats.
std::vector<Variant> variants_for(std::span<const WeightType> weights, const Target& target,
                                  std::span<const DType> dtypes, std::span<const Precision> precisions,
                                  std::span<const std::int64_t> tuning_rows);

}  // namespace rudajit::tuning
