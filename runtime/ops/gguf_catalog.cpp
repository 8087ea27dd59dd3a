// The GGUF operations in the catalog.
#include <fmt/format.h>

#include <array>

#include "runtime/activations.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/ops/gguf_checks.hpp"
#include "runtime/tuning/variants.hpp"

namespace rudajit {

std::vector<Variant> variants_for(const WeightType& weight, const Target& target, std::span<const DType> dtypes,
                                  std::span<const Precision> precisions) {
  const WeightExtent extent = WeightExtent::of(weight.format, weight.shape);
  if (extent.empty()) return {};
  const GgufKernels& kernels = gguf_kernels(target);
  std::vector<Variant> variants;
  kernels.add_pack_variants(extent, weight.big_endian, target, variants);
  kernels.add_unpack_variants(extent, weight.big_endian, target, variants);
  // Any weight has slices of one row, which are also kept in f32, and can be added.
  kernels.add_dequantize_variants(extent, DType::float32, target, variants);
  const std::size_t rank = weight.shape.size();
  for (const DType dtype : dtypes) {
    kernels.add_dequantize_variants(extent, dtype, target, variants);
    kernels.add_elementwise_variants(dtype, target, variants);
    if (rank == 2) kernels.add_gather_variants(extent, dtype, target, variants);
    for (const Precision precision : precisions) {
      if (rank == 2) kernels.add_matmul_variants(extent, dtype, precision, target, variants);
      if (rank == 3) kernels.add_selected_variants(extent, dtype, precision, target, variants);
    }
  }
  return variants;
}

namespace {

std::vector<const KernelTemplate*> gguf_templates() {
  std::vector<const KernelTemplate*> all;
  for (const GgufKernels* kernels : {&host_gguf_kernels(), &cuda_gguf_kernels()}) {
    all.insert(all.end(), kernels->templates().begin(), kernels->templates().end());
  }
  return all;
}

void append(std::vector<Variant>& variants, const std::vector<Variant>& more) {
  variants.insert(variants.end(), more.begin(), more.end());
}

void add_model_variants(const ModelOutline& model, const Target& target, std::vector<Variant>& variants) {
  for (const WeightType& weight : model.weights) {
    append(variants, variants_for(weight, target, model.dtypes, model.precisions));
  }
  append(variants, tuning::variants_for(model.weights, target, model.dtypes, model.precisions, model.tuning_rows));
}

/// An epilogue changes nothing else in a plan.
std::vector<Variant> with_epilogue(ManifestEntry& entry, std::vector<Variant> variants) {
  const int expression = entry.at("epilogue", [&] { return epilogue_parameter().parse(entry.text("epilogue")); });
  const auto operands = static_cast<int>(entry.integer("operands", 0, EpilogueOperands::most, {0}));
  for (Variant& variant : variants) {
    for (std::size_t i = 0; i < variant.kernel->parameters.size(); ++i) {
      if (variant.kernel->parameters[i].name == "epilogue") variant.values[i] = expression;
      if (variant.kernel->parameters[i].name == "operands") variant.values[i] = operands;
    }
  }
  return variants;
}

/// A table stands for a model of one weight, which has `Rank` axes; for 0, any number.
template <std::size_t Rank>
void add_entry_variants(ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
  const Format format = entry.at("format", [&] { return Format::named(entry.text("format")); });
  const std::array weights{WeightType{format, entry.shape(), entry.boolean("big_endian", {false})}};
  entry.at("shape", [&] { return WeightExtent::of(format, weights[0].shape); });
  if (Rank != 0 && weights[0].shape.size() != Rank) {
    entry.refuse("shape", fmt::format("it has {} axes; this operation's weight has {}", weights[0].shape.size(), Rank));
  }
  const std::array dtypes{entry.dtype(activation_types)};
  const std::array precisions{entry.precision()};
  std::vector<Variant> own;
  add_model_variants({Metadata(), weights, dtypes, precisions}, target, own);
  // The plain ones too: they decide which level of CPU a shipped cache serves.
  append(variants, own);
  if (entry.has("epilogue")) {
    append(variants, with_epilogue(entry, std::move(own)));
  } else if (entry.has("operands")) {
    entry.refuse("operands", "there is no epilogue to read them");
  }
}

template <std::size_t Rank>
Operation operation(std::string_view name, bool multiplies = false) {
  Operation made{
      .name = name, .keys = {"format", "shape", "big_endian", "dtype"}, .add_entry_variants = add_entry_variants<Rank>};
  if (multiplies) made.keys.insert(made.keys.end(), {"precision", "epilogue", "operands"});
  return made;
}

/// It brings the templates and a model's variants for all of them.
Operation matmul_operation() {
  Operation made = operation<2>("matmul", true);
  made.templates = gguf_templates;
  made.add_model_variants = add_model_variants;
  return made;
}

const std::array registered{
    RegisteredOperation(matmul_operation()),     RegisteredOperation(operation<3>("matmul_selected", true)),
    RegisteredOperation(operation<2>("gather")), RegisteredOperation(operation<0>("dequantize")),
    RegisteredOperation(operation<0>("add")),    RegisteredOperation(operation<0>("multiply"))};

}  // namespace
}  // namespace rudajit
