// Which plan a call takes.
#pragma once

#include "runtime/tuning/plans.hpp"

namespace rudajit::tuning {

/// The plan that was asked for, after a check, or else the tuned one. Null means the default.
/// With none asked for, a warm call takes no lock and no allocation.
const PlanChoices* choose_plan(const Backend& backend, const Case& call, const PlanChoices* asked_for);

/// The store is read once for each device. This has the next call read it again.
void forget_loaded_plans();

}  // namespace rudajit::tuning
