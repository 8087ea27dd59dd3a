// rudajit-bench. Exit status: 0 with every answer of rudajit right, 1 if not, 2 for wrong usage.
#include <algorithm>
#include <cstdio>
#include <exception>

#include "rudajit/error.hpp"
#include "tools/bench/benchmark.hpp"
#include "tools/bench/report.hpp"

namespace rudajit::bench {
namespace {

int run(int argc, char** argv) {
  const std::variant<std::vector<Options>, int> parsed = parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& runs = std::get<std::vector<Options>>(parsed);
  const Options& options = runs.front();
  set_cpu_threads(options.threads);

  const Results results = run_benchmark(runs);
  print_summary(options, results);
  if (!options.json_path.empty()) write_json(options, results);
  return results.failures.empty() && std::ranges::all_of(results.cells, &Cell::is_right) ? 0 : 1;
}

}  // namespace
}  // namespace rudajit::bench

int main(int argc, char** argv) try { return rudajit::bench::run(argc, argv); } catch (const std::exception& error) {
  std::fprintf(stderr, "rudajit-bench: %s\n", error.what());
  return dynamic_cast<const rudajit::ArgumentError*>(&error) != nullptr ? 2 : 1;
}
