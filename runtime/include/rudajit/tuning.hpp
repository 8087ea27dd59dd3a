// Other plans for a matmul than the default, and keeping the best. `rudajit tune` times them; nothing here does.
//
// A plan belongs to a device model, a format, a shape, an activation type, a precision, and the row counts that round
// up to one power of two. Each function throws ArgumentError unless w is a matrix and rows is from 1 to 8,192.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rudajit/operations.hpp"

namespace RUDAJIT_API rudajit {

struct NamedPlan {
  PlanChoices choices{};
  std::string description;  ///< "default", or as in "tile_rows=4 stages=3"

  bool operator==(const NamedPlan&) const = default;
};

/// The plans worth trying, the default first. WarmOptions::tuning_rows compiles them on all cores.
std::vector<NamedPlan> matmul_plans(const Weight& w, std::int64_t rows, DType dtype, Precision precision);

/// Has later calls, here and in processes that start later, take one of matmul_plans(). Keeping the default undoes it.
/// Throws Error if the cache folder cannot be written.
void keep_plan(const Weight& w, std::int64_t rows, DType dtype, Precision precision, const PlanChoices& choices);

/// The one of matmul_plans() that such a call takes now.
NamedPlan current_plan(const Weight& w, std::int64_t rows, DType dtype, Precision precision);

}  // namespace RUDAJIT_API rudajit
