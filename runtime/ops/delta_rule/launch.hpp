// Runs a checked call of the delta rule.
#pragma once

#include <span>

#include "runtime/device/backend.hpp"
#include "runtime/ops/delta_rule/plan.hpp"

namespace rudajit::delta_rule {

/// The call's indices, with one past the pool in place of each row that several sequences would update. For a device
/// whose memory the host can read, and valid until this thread's next call.
Integers without_repeats(const Call& call);

/// Completes `call` with its stops, whose slots are the places in `lengths`, and with the plan's threshold.
void launch(Backend& backend, const Problem& problem, const Plan& plan, std::span<const std::int64_t> lengths,
            Call& call, Stream stream);

}  // namespace rudajit::delta_rule
