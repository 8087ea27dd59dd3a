// The plans of a run-length encoding.
#pragma once

#include "rudajit/arrays.hpp"
#include "runtime/ops/arrays/planning.hpp"

namespace rudajit::arrays {

/// Of arrays that have been checked.
void encode(Launcher& launcher, const TensorView& x, const Runs& out, const RunLengthOptions& options);

}  // namespace rudajit::arrays
