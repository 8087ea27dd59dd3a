// Goes through every combination of the options, and measures rudajit and its peers on each.
#pragma once

#include "tools/bench/options.hpp"
#include "tools/bench/result.hpp"

namespace rudajit::bench {

/// Prints the table as it goes, and goes on past a failure.
Results run_benchmark(const Options& options);

}  // namespace rudajit::bench
