// Goes through every combination of the options, and measures rudajit and its peers on each.
#pragma once

#include <span>

#include "tools/bench/options.hpp"
#include "tools/bench/result.hpp"

namespace rudajit::bench {

/// Prints the table as it goes, and goes on past a failure. The runs differ only in their operations and lists.
Results run_benchmark(std::span<const Options> runs);

}  // namespace rudajit::bench
