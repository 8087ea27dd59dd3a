// The built-in templates, and which of their variants a weight can need.
#pragma once

#include <span>
#include <vector>

#include "codegen/variant.hpp"
#include "rudajit/kernels.hpp"

namespace rudajit {

std::span<const KernelTemplate* const> builtin_templates();

/// Every variant that packing such a weight, or any call on it, can launch. May hold repeats.
std::vector<Variant> variants_for(const WeightType& weight, const Target& target, std::span<const DType> dtypes,
                                  std::span<const Precision> precisions);

}  // namespace rudajit
