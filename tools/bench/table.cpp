#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <tuple>

#include "tools/bench/report.hpp"
#include "tools/support/statistics.hpp"

namespace rudajit::bench {
namespace {

constexpr const char* line_layout =
    "{:<8} {:>11} {:>5} {:<5} {:<8} {:>9} {:>9} {:>6} {:>6} {:>7} {:>9} {:>9} {:>6} {:>8}\n";

template <class... Fields>
void print_line(const Fields&... fields) {
  fmt::print(fmt::runtime(line_layout), fields...);
  std::fflush(stdout);
}

std::string microseconds(std::optional<double> seconds) {
  return seconds ? fmt::format("{:.{}f}", *seconds * 1e6, *seconds < 1e-5 ? 2 : 1) : "-";
}

std::string peer_microseconds(const std::optional<Figure>& figure, std::optional<double> seconds_if_right) {
  return figure && !seconds_if_right ? "WRONG" : microseconds(seconds_if_right);
}

std::string share(double rate, double limit) { return limit == 0 ? "-" : fmt::format("{:.0f}%", 100 * rate / limit); }

std::string verdict(const Cell& cell, const Limits& limits) {
  if (!cell.is_right()) return "WRONG";
  const std::optional<bool> met = cell.meets_gpu_target(limits);
  if (!met) return "-";
  return *met ? "met" : "missed";
}

void print_group(const std::vector<const Cell*>& cells, const Limits& limits) {
  std::vector<double> speedups;
  const Cell* worst = nullptr;
  int met = 0;
  int judged = 0;
  for (const Cell* cell : cells) {
    const std::optional<double> speedup = cell->speedup();
    if (!speedup) continue;
    speedups.push_back(*speedup);
    if (worst == nullptr || speedup < worst->speedup()) worst = cell;
    const std::optional<bool> target = cell->meets_gpu_target(limits);
    judged += target.has_value() ? 1 : 0;
    met += target.value_or(false) ? 1 : 0;
  }
  if (worst == nullptr) return;
  fmt::print("{} {:<5} {:>5} rows: median {:.2f} x ggml, worst {:.2f} ({} {}x{}){}\n", name_of(worst->operation),
             name_of(worst->precision), worst->rows, support::median(speedups), std::ranges::min(speedups),
             worst->format.name(), worst->shape.n, worst->shape.k,
             judged == 0 ? "" : fmt::format(", target met in {} of {}", met, judged));
}

}  // namespace

void print_limits(const Options& options, const Results& results) {
  const Limits& limits = results.limits;
  const bool gpu = options.rig.hardware == Hardware::gpu;
  fmt::print("{}", results.device);
  if (gpu)
    fmt::print(": copy {:.0f} GB/s, empty launch {:.2f} us", limits.memory_rate / 1e9, limits.launch_seconds * 1e6);
  if (options.rig.hardware == Hardware::cpu) {
    fmt::print(", {} threads: read {:.1f} GB/s, f32 {:.0f} GFLOP/s, int8 {:.0f} GOP/s", options.threads,
               limits.memory_rate / 1e9, limits.f32_rate / 1e9, limits.int8_rate / 1e9);
  }
  fmt::print("\n");
}

void print_heading(const Options& options) {
  const bool gpu = options.rig.hardware == Hardware::gpu;
  const char* memory = multiplies_matrices(options.operation) ? "of read" : "of copy";
  fmt::print("\n{}\n", name_of(options.operation));
  print_line("format", "NxK", "rows", "mode", "dtype", "us", "ggml us", "ratio", "GB/s", "GOP/s",
             gpu ? "cuBLAS us" : memory, gpu ? "limit us" : "of peak", gpu ? "target" : "", "error");
}

void print_cell(const Options& options, const Limits& limits, const Cell& cell) {
  const bool gpu = options.rig.hardware == Hardware::gpu;
  const double byte_rate = cell.bytes / cell.ours.seconds;
  const double operation_rate = cell.operations / cell.ours.seconds;
  const std::optional<double> speedup = cell.speedup();
  print_line(cell.format.name(), fmt::format("{}x{}", cell.shape.n, cell.shape.k), cell.rows, name_of(cell.precision),
             name_of(cell.dtype), microseconds(cell.ours.seconds), peer_microseconds(cell.ggml, cell.ggml_seconds()),
             speedup ? fmt::format("{:.2f}", *speedup) : "-", fmt::format("{:.1f}", byte_rate / 1e9),
             fmt::format("{:.0f}", operation_rate / 1e9),
             gpu ? peer_microseconds(cell.cublas, cell.cublas_seconds()) : share(byte_rate, cell.memory_rate),
             gpu ? microseconds(cell.gpu_limit_seconds(limits)) : share(operation_rate, cell.peak_rate),
             gpu || !cell.is_right() ? verdict(cell, limits) : "", fmt::format("{:.1e}", cell.ours.error));
  if (cell.epilogue_seconds) {
    fmt::print("  {} us with the epilogue: {:+.1f}%\n", microseconds(cell.epilogue_seconds),
               100 * (*cell.epilogue_seconds / cell.ours.seconds - 1));
  }
  if (!cell.contest) return;
  const auto out =
      std::ranges::count_if(cell.contest->candidates, [](const timing::Candidate& plan) { return !plan.figure; });
  fmt::print("  {}; the default takes {} us{}\n", cell.contest->best().description,
             microseconds(cell.contest->default_seconds),
             out == 0 ? "" : fmt::format("; {} plans are WRONG or do not run", out));
}

void print_summary(const Options& options, const Results& results) {
  std::map<std::tuple<Operation, Precision, std::int64_t>, std::vector<const Cell*>> groups;
  for (const Cell& cell : results.cells) groups[{cell.operation, cell.precision, cell.rows}].push_back(&cell);
  if (options.peers) fmt::print("\n");
  for (const auto& [key, cells] : groups) print_group(cells, results.limits);
  for (const std::string& failure : results.peer_failures) fmt::print("peer failed: {}\n", failure);
  for (const std::string& failure : results.failures) fmt::print("FAILED: {}\n", failure);
}

}  // namespace rudajit::bench
