// From manifests to the variants that they stand for.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rudajit/kernels.hpp"
#include "runtime/variant_set.hpp"

namespace rudajit {

struct ManifestScope {
  std::span<const Target> targets;
  /// The user named the targets, so a table that names another is left out. Otherwise a table's own counts.
  bool targets_are_named = false;
  std::span<const DType> dtypes{};  ///< for a table that names none; empty: all
  std::span<const Precision> precisions{};
};

/// Returns "NAME:LINE: REASON" for each table that fits no target. A mistake is an Error of that form.
std::vector<std::string> add_manifest(std::string_view name, std::string_view text, const ManifestScope& scope,
                                      VariantSet& variants);

/// As a [[kernel]] table would. Throws ArgumentError, also if it fits no target.
void add_kernel(const KernelChoice& kernel, const ManifestScope& scope, VariantSet& variants);

/// The distinct variants of a manifest for one target.
std::vector<Variant> manifest_variants(std::string_view text, const Target& target);

/// As a device's is: its plans choose what is arch-specific.
inline Target device_target(Target target) {
  target.arch_specific = false;
  return target;
}

}  // namespace rudajit
