#include <algorithm>

#include "host/matrix_exp/arguments.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/matrix_exp/plan.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::expm {
namespace {

constexpr int max_lanes_order = 14;
constexpr int max_baked_order = 32;
constexpr int max_panel_vectors = 5;

/// In vector instructions: less than this is not worth waking a thread for.
constexpr i64 least_task_work = 40'000;
/// The same for the pieces of one product, after each of which the threads meet.
constexpr i64 least_shared_work = 60'000;
/// Threads that each had working matrices of more than this would push each other out of the last cache.
constexpr i64 most_private_bytes = 12 << 20;

const KernelTemplate& lanes_template() {
  static const auto parameters = kind_parameters({integer_parameter("order", 4, 1, max_lanes_order)});
  static const KernelTemplate kernel{.name = "matrix_exp_lanes",
                                     .header = "host/matrix_exp/lanes.hpp",
                                     .symbol = "rudajit::expm::Lanes",
                                     .parameters = parameters,
                                     .summary = "matrix_exp of the smallest matrices: one in each lane of a vector"};
  return kernel;
}

const KernelTemplate& panels_template() {
  static const auto parameters = kind_parameters(
      {integer_parameter("order", 0, 0, max_baked_order), integer_parameter("vectors", 4, 1, max_panel_vectors)});
  static const KernelTemplate kernel{.name = "matrix_exp_panels",
                                     .header = "host/matrix_exp/panels.hpp",
                                     .symbol = "rudajit::expm::Panels",
                                     .parameters = parameters,
                                     .summary = "matrix_exp with vectors along the rows; order 0 takes any"};
  return kernel;
}

/// Lanes waste nothing on padding, and win until a row fills a vector or two.
bool suits_lanes(int order, int vector_bytes) { return order <= (vector_bytes == 64 ? max_lanes_order : 11); }

/// The width of panel that pads a row least. A narrow one loads more for each multiplication.
int panel_vectors(int row_vectors, int registers) {
  constexpr std::array costs{0, 130, 108, 102, 100, 104};
  const int widest = registers == 32 ? max_panel_vectors : 3;
  int best = 1;
  for (int vectors = 2; vectors <= widest; ++vectors) {
    if (round_up(row_vectors, vectors) * costs[vectors] < round_up(row_vectors, best) * costs[best]) best = vectors;
  }
  return best;
}

/// Tasks of whole `groups`: small enough to even out among the threads, and large enough to stream.
i64 task_matrices(i64 count, i64 group, i64 group_work, Capacity capacity) {
  const i64 least = divide_up(least_task_work, group_work) * group;
  if (capacity.processors == 1 || count < 2 * least) return count;
  return std::max(least, round_up(count / (i64{32} * capacity.processors), group));
}

}  // namespace

std::array<const KernelTemplate*, 2> host_templates() { return {&lanes_template(), &panels_template()}; }

HostPlan plan_host(const Problem& problem, i64 count, const Target& target, Capacity capacity) {
  constexpr int usual_products = 8;
  const int vector_bytes = host::vector_bytes_of(target);
  const int lanes = vector_bytes / problem.float_bytes();
  const i64 n = problem.order;
  const int parts = problem.parts();
  if (suits_lanes(problem.order, vector_bytes)) {
    const i64 work = usual_products * (n + 4) * n * n * parts * parts;
    return {problem.variant(lanes_template(), target, problem.order), task_matrices(count, lanes, work, capacity),
            false, lanes_scratch_bytes(problem.order, parts, problem.float_bytes(), vector_bytes)};
  }

  const int registers = vector_bytes == 64 || target.cpu >= CpuLevel::armv8_a ? 32 : 16;
  const int row_vectors = divide_up(problem.order * parts, lanes);
  const PanelLayout layout{problem.order, parts,     problem.float_bytes(),
                           vector_bytes,  registers, panel_vectors(row_vectors, registers)};
  const int baked = problem.order <= max_baked_order ? problem.order : 0;
  const i64 product_work = n * n * parts * row_vectors;
  const i64 threads = capacity.processors;
  // The share of the threads that each way keeps busy.
  const auto busy = [&](i64 tasks) {
    return static_cast<double>(tasks) / static_cast<double>(round_up(tasks, threads));
  };
  const bool shares = baked == 0 && threads > 1 && product_work >= least_shared_work &&
                      (layout.bytes() > most_private_bytes || busy(count) < 0.85 * busy(layout.pieces()));
  return {problem.variant(panels_template(), target, baked, layout.vectors),
          shares ? count : task_matrices(count, 1, usual_products * std::min(product_work, least_task_work), capacity),
          shares, layout.bytes()};
}

}  // namespace rudajit::expm
