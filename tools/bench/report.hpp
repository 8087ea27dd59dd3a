// The results as a table on stdout, and as JSON.
#pragma once

#include "tools/bench/options.hpp"
#include "tools/bench/result.hpp"

namespace rudajit::bench {

void print_limits(const Options& options, const Results& results);
void print_heading(const Options& options);
/// Prints at once, so that a run that is cut short leaves what it has measured.
void print_cell(const Options& options, const Limits& limits, const Cell& cell);
/// The median and the worst case for each operation, precision and row count, and what failed.
void print_summary(const Options& options, const Results& results);

void write_json(const Options& options, const Results& results);

}  // namespace rudajit::bench
