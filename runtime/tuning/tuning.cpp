#include "rudajit/tuning.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rudajit/error.hpp"
#include "runtime/tuning/lookup.hpp"
#include "runtime/tuning/store.hpp"

namespace rudajit {
namespace {

tuning::Case case_of(const Weight& w, std::int64_t rows, DType dtype, Precision precision) {
  if (w.shape().size() != 2 || w.packed().extent.empty()) {
    throw ArgumentError(fmt::format("w has shape [{}]; it must be [N, K], both above 0", fmt::join(w.shape(), ", ")));
  }
  tuning::check_rows(rows);
  return tuning::Case::of(w.packed().extent, rows, dtype, precision);
}

NamedPlan named(const MatmulProblem& problem, const PlanChoices& choices) {
  tuning::check_plan(problem, choices);
  const std::vector<NamedPlan> plans = tuning::plans_for(problem);
  return *std::ranges::find(plans, choices, &NamedPlan::choices);
}

}  // namespace

std::vector<NamedPlan> matmul_plans(const Weight& w, std::int64_t rows, DType dtype, Precision precision) {
  return tuning::plans_for(case_of(w, rows, dtype, precision).on(w.device().backend().target()));
}

void keep_plan(const Weight& w, std::int64_t rows, DType dtype, Precision precision, const PlanChoices& choices) {
  const tuning::Case tuned = case_of(w, rows, dtype, precision);
  const Backend& backend = w.device().backend();
  const NamedPlan plan = named(tuned.on(backend.target()), choices);
  tuning::write_record(backend.target(), {tuned, backend.model(), plan.description});
  tuning::forget_loaded_plans();
}

NamedPlan current_plan(const Weight& w, std::int64_t rows, DType dtype, Precision precision) {
  const tuning::Case call = case_of(w, rows, dtype, precision);
  const Backend& backend = w.device().backend();
  const PlanChoices* choices = tuning::choose_plan(backend, call, nullptr);
  return named(call.on(backend.target()), choices == nullptr ? tuning::default_choices : *choices);
}

}  // namespace rudajit
