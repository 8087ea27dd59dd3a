#include "runtime/ops/catalog.hpp"

#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit {

std::span<const KernelTemplate* const> builtin_templates() {
  static const std::vector<const KernelTemplate*> templates = [] {
    std::vector<const KernelTemplate*> all;
    for (const GgufKernels* kernels : {&host_gguf_kernels(), &cuda_gguf_kernels()}) {
      all.insert(all.end(), kernels->templates().begin(), kernels->templates().end());
    }
    return all;
  }();
  return templates;
}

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

}  // namespace rudajit
