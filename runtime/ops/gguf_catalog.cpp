// The GGUF operations in the catalog.
#include <array>

#include "runtime/ops/catalog.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "runtime/tuning/variants.hpp"

namespace rudajit {

std::vector<Variant> variants_for(const WeightType& weight, const Target& target, std::span<const DType> dtypes,
                                  std::span<const Precision> precisions) {
  const WeightExtent extent = WeightExtent::of(weight.format, weight.shape);
  if (extent.empty()) return {};
  const GgufKernels& kernels = gguf_kernels(target);
  std::vector<Variant> variants;
  kernels.add_pack_variants(extent, weight.big_endian, target, variants);
  // A vector can be a bias, which is read in f32 whatever the activations are.
  if (weight.shape.size() == 1) kernels.add_dequantize_variants(extent, DType::float32, target, variants);
  for (const DType dtype : dtypes) {
    kernels.add_dequantize_variants(extent, dtype, target, variants);
    if (weight.shape.size() != 2) continue;
    for (const Precision precision : precisions)
      kernels.add_matmul_variants(extent, dtype, precision, target, variants);
  }
  return variants;
}

namespace {

constexpr std::array activation_types{DType::float32, DType::float16, DType::bfloat16};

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

/// A table stands for a model of one weight.
void add_entry_variants(ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
  const Format format = entry.at("format", [&] { return Format::named(entry.text("format")); });
  const std::array weights{WeightType{format, entry.shape(), entry.boolean("big_endian", {false})}};
  entry.at("shape", [&] { return WeightExtent::of(format, weights[0].shape); });
  const std::array dtypes{entry.dtype(activation_types)};
  const std::array precisions{entry.precision()};
  add_model_variants({Metadata(), weights, dtypes, precisions}, target, variants);
}

const RegisteredOperation matmul_operation({.name = "matmul",
                                            .templates = gguf_templates,
                                            .keys = {"format", "shape", "big_endian", "dtype", "precision"},
                                            .add_entry_variants = add_entry_variants,
                                            .add_model_variants = add_model_variants});

}  // namespace
}  // namespace rudajit
