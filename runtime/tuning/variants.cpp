#include "runtime/tuning/variants.hpp"

#include <set>

#include "runtime/tuning/store.hpp"

namespace rudajit::tuning {
namespace {

/// Every case of the matrices among the weights, at one row.
std::set<Case> cases_of(std::span<const WeightType> weights, std::span<const DType> dtypes,
                        std::span<const Precision> precisions) {
  std::set<Case> cases;
  for (const WeightType& weight : weights) {
    const WeightExtent extent = WeightExtent::of(weight.format, weight.shape);
    if (weight.shape.size() != 2 || extent.empty()) continue;
    for (const DType dtype : dtypes) {
      for (const Precision precision : precisions) cases.insert(Case::of(extent, 1, dtype, precision));
    }
  }
  return cases;
}

Case at_rows(const Case& other, i64 rows, const Target& target) {
  return Case::of(other.on(target).extent, rows, other.dtype, other.precision);
}

}  // namespace

std::vector<Variant> variants_for(std::span<const WeightType> weights, const Target& target,
                                  std::span<const DType> dtypes, std::span<const Precision> precisions,
                                  std::span<const std::int64_t> tuning_rows) {
  const GgufKernels& kernels = gguf_kernels(target);
  const std::set<Case> cases = cases_of(weights, dtypes, precisions);
  std::vector<Variant> variants;
  for (const Record& record : read_records(target)) {
    if (!cases.contains(at_rows(record.tuned_for, 1, target))) continue;
    const MatmulProblem problem = record.tuned_for.on(target);
    const std::optional<PlanChoices> choices = choices_described(problem, record.plan);
    if (choices) kernels.add_chosen_variants(problem, *choices, variants);
  }
  for (const std::int64_t rows : tuning_rows) {
    check_rows(rows);
    for (const Case& tried : cases) {
      const MatmulProblem problem = at_rows(tried, rows, target).on(target);
      for (const PlanChoices& choices : kernels.matmul_choices(problem)) {
        kernels.add_chosen_variants(problem, choices, variants);
      }
    }
  }
  return variants;
}

}  // namespace rudajit::tuning
