// The variants that calls of the delta rule can need, from a manifest's table or from a model's metadata.
#include <algorithm>
#include <array>

#include "runtime/activations.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/ops/delta_rule/cuda_plan.hpp"

namespace rudajit::delta_rule {
namespace {

constexpr std::array<std::string_view, 3> architectures{"qwen3next", "qwen35", "qwen35moe"};

/// Beside the head sizes, plans tell only few tokens from many, and few states from many.
void add_variants(Problem problem, const Target& target, std::vector<Variant>& variants) {
  problem.pooled = true;
  for (const int tokens : {1, max_tokens}) {
    for (const int sequences : {1, 1 << 20}) {
      problem.tokens = tokens;
      problem.sequences = sequences;
      const Plan planned = plan(problem, target);
      for (const std::optional<Variant>& variant : {planned.steps, planned.solve, planned.chunks}) {
        if (variant) variants.push_back(*variant);
      }
    }
  }
  if (target.is_cuda()) variants.push_back(stops_variant(target));
}

void add_entry_variants(ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
  add_variants({.dtype = entry.dtype(activation_types),
                .key_size = static_cast<int>(entry.integer("key_size", 1, max_head_size)),
                .value_size = static_cast<int>(entry.integer("value_size", 1, max_head_size)),
                .chunk = static_cast<int>(entry.integer("chunk", 0, max_chunk, {0}))},
               target, variants);
}

/// 0 where the key is missing or holds no count.
u64 count_in(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return 0;
  if (const auto* count = std::get_if<std::uint64_t>(&found->second.value)) return *count;
  const auto* count = std::get_if<std::int64_t>(&found->second.value);
  return count != nullptr && *count > 0 ? *count : 0;
}

/// llama.cpp's converter stores K, Hv and Hv V under the keys of state-space models.
void add_model_variants(const ModelOutline& model, const Target& target, std::vector<Variant>& variants) {
  const auto found = model.metadata.find("general.architecture");
  const auto* name = found == model.metadata.end() ? nullptr : std::get_if<std::string>(&found->second.value);
  if (name == nullptr || std::ranges::find(architectures, *name) == architectures.end()) return;
  const u64 key_size = count_in(model.metadata, *name + ".ssm.state_size");
  const u64 heads = count_in(model.metadata, *name + ".ssm.time_step_rank");
  const u64 value_size = heads == 0 ? 0 : count_in(model.metadata, *name + ".ssm.inner_size") / heads;
  // A call would refuse other sizes, so there is nothing to build for them.
  if (std::min(key_size, value_size) < 1 || std::max(key_size, value_size) > max_head_size) return;
  for (const DType dtype : model.dtypes) {
    add_variants({.dtype = dtype, .key_size = static_cast<int>(key_size), .value_size = static_cast<int>(value_size)},
                 target, variants);
  }
}

const RegisteredOperation registered({.name = "gated_delta_rule",
                                      .templates = templates,
                                      .keys = {"key_size", "value_size", "dtype", "chunk"},
                                      .add_entry_variants = add_entry_variants,
                                      .add_model_variants = add_model_variants});

}  // namespace
}  // namespace rudajit::delta_rule
