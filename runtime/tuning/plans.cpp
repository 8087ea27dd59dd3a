#include "runtime/tuning/plans.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "rudajit/error.hpp"

namespace rudajit::tuning {

Case Case::of(const WeightExtent& extent, i64 rows, DType dtype, Precision precision) {
  const auto rounded = static_cast<i64>(std::bit_ceil(static_cast<u64>(rows)));
  return {extent.format.index(), extent.rows, extent.width, dtype, precision, rounded};
}

MatmulProblem Case::on(const Target& target) const {
  return {{Format::all()[format_index], 1, weight_rows, width}, rows, dtype, precision, target};
}

void check_rows(i64 rows) {
  if (rows < 1 || rows > max_matmul_rows) {
    throw ArgumentError(fmt::format("rows is {}; plans are for 1 to {} rows", rows, max_matmul_rows));
  }
}

std::vector<NamedPlan> plans_for(const MatmulProblem& problem) {
  const GgufKernels& kernels = gguf_kernels(problem.target);
  const std::span<const std::string_view> names = kernels.choice_names();
  std::vector<NamedPlan> plans{{default_choices, "default"}};
  for (const PlanChoices& choices : kernels.matmul_choices(problem)) {
    std::string description;
    for (std::size_t i = 0; i < names.size(); ++i) {
      description += fmt::format("{}{}={}", i == 0 ? "" : " ", names[i], choices[i]);
    }
    plans.push_back({choices, description});
  }
  return plans;
}

void check_plan(const MatmulProblem& problem, const PlanChoices& choices) {
  // Listed for the default too, so that this check costs every timed plan the same.
  const std::vector<PlanChoices> offered = gguf_kernels(problem.target).matmul_choices(problem);
  if (choices != default_choices && std::ranges::find(offered, choices) == offered.end()) {
    throw ArgumentError(fmt::format("plan is [{}]; it must be one of matmul_plans() for this weight and {} rows",
                                    fmt::join(choices, ", "), problem.rows));
  }
}

std::optional<PlanChoices> choices_described(const MatmulProblem& problem, std::string_view description) {
  const std::vector<NamedPlan> plans = plans_for(problem);
  const auto found = std::ranges::find(plans.begin() + 1, plans.end(), description, &NamedPlan::description);
  return found == plans.end() ? std::nullopt : std::optional(found->choices);
}

}  // namespace rudajit::tuning
