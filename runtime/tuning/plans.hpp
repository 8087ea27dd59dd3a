// The plans that a device offers for a matmul, by name.
#pragma once

#include <compare>
#include <optional>
#include <string_view>
#include <vector>

#include "rudajit/tuning.hpp"
#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit::tuning {

/// Stands for the default among the plans. No device has a negative choice.
inline constexpr PlanChoices default_choices{-1};

/// What a plan is tuned for, apart from the device.
struct Case {
  /// Rounds the rows up to a power of two.
  static Case of(const WeightExtent& extent, i64 rows, DType dtype, Precision precision);

  [[nodiscard]] MatmulProblem on(const Target& target) const;
  auto operator<=>(const Case&) const = default;

  int format_index;
  i64 weight_rows;
  i64 width;
  DType dtype;
  Precision precision;
  i64 rows;
};

/// Throws ArgumentError for a count that no one launch takes.
void check_rows(i64 rows);

/// The default comes first.
std::vector<NamedPlan> plans_for(const MatmulProblem& problem);

/// Throws ArgumentError unless these choices are the default or among the device's.
void check_plan(const MatmulProblem& problem, const PlanChoices& choices);

/// Nothing for the default, and for what is not among the device's plans today.
std::optional<PlanChoices> choices_described(const MatmulProblem& problem, std::string_view description);

}  // namespace rudajit::tuning
