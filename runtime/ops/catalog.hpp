// The built-in operations: their templates, and the variants that calls can need. Each registers itself:
//
//   const RegisteredOperation flip({.name = "flip", .templates = flip_templates, .keys = {"shape", "axes", "dtype"},
//                                   .add_entry_variants = add_flip_variants});
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "codegen/variant.hpp"
#include "rudajit/gguf.hpp"
#include "rudajit/kernels.hpp"
#include "runtime/manifest/entry.hpp"

namespace rudajit {

/// What warming knows of one model, and what it was asked to cover.
struct ModelOutline {
  const Metadata& metadata;  ///< empty for weights that come from no file
  std::span<const WeightType> weights;
  std::span<const DType> dtypes;  ///< of activations; never empty
  std::span<const Precision> precisions;
  std::span<const std::int64_t> tuning_rows{};
};

/// The functions may add repeats. Their target is a device's, so never arch-specific.
struct Operation {
  std::string_view name;  ///< as in the API, and in a manifest
  /// For CPUs and for GPUs. Operations may share some.
  std::vector<const KernelTemplate*> (*templates)() = nullptr;
  /// All that its table in a manifest may hold, beside name and target.
  std::vector<std::string_view> keys{};
  /// Adds every variant that such calls can launch. An ArgumentError is reported with the table's line.
  void (*add_entry_variants)(ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) = nullptr;
  /// Adds what running the model can need: nothing, if it has no use for the operation.
  void (*add_model_variants)(const ModelOutline& model, const Target& target, std::vector<Variant>& variants) = nullptr;
};

/// Defined at namespace scope, it puts the operation in the catalog.
struct RegisteredOperation {
  explicit RegisteredOperation(Operation operation);
};

/// Sorted by name.
std::span<const Operation> operations();

/// Sorted by name, a CPU's before a GPU's.
std::span<const KernelTemplate* const> builtin_templates();

/// One name may have a template for CPUs and one for GPUs. Throws ArgumentError, listing the names.
const KernelTemplate& template_named(std::string_view name, bool prefer_cuda);

/// Every variant that packing such a weight, or any call on it, can launch. May hold repeats.
std::vector<Variant> variants_for(const WeightType& weight, const Target& target, std::span<const DType> dtypes,
                                  std::span<const Precision> precisions);

}  // namespace rudajit
