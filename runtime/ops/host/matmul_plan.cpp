#include "runtime/ops/host/matmul_plan.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/format_layout.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/host/templates.hpp"

namespace rudajit::host {
namespace {

constexpr i64 most_slab_rows = 512;

// Rough costs in cycles, for one chunk. Only their proportions matter.
constexpr double product_cost = 36;   // of a strip and a row, for each byte of a value
constexpr double decode_cost = 300;   // of a strip, with its share of the memory's time
constexpr double prepare_cost = 150;  // of a row
constexpr double fetch_cost = 80;     // of a row that another core prepared
// And for one call.
constexpr double barrier_cost = 6000;
constexpr double most_tasks_each = 32;

/// Weights change their form only where they serve many rows, and where pairs of 16 bits are multiplied at once.
Form wide_form(const MatmulProblem& problem, const MatmulChoices& choices) {
  const Layout& layout = layout_of(problem.extent.format);
  if (has_bf16_dot(problem) && (!choices.direct() || layout.encoding == Encoding::bf16)) {
    return Form::bfloat16;
  }
  const bool rounds = problem.precision == Precision::fast && !choices.direct() && vector_bytes_of(problem.target) > 16;
  return rounds ? Form::rounded : Form::float32;
}

}  // namespace

MatmulKernels plan_kernels(const MatmulProblem& problem, const MatmulChoices& choices) {
  const Target& target = problem.target;
  const Layout& layout = layout_of(problem.extent.format);
  const int format = problem.extent.format.index();
  const auto kernels = [&](Record record, int run, int sum_factor, int most_mean) -> MatmulKernels {
    const int form = static_cast<int>(record.form);
    return {.prepare = {templates().prepare, target, {form, record.group, run, record.step}},
            .multiply = choices.direct() ? Variant(templates().matmul_direct, target,
                                                   {format, form, choices.rows, problem.epilogue.expression,
                                                    problem.epilogue.operands})
                                         : Variant(templates().matmul_panel, target,
                                                   {format, form, choices.strips, choices.rows,
                                                    problem.epilogue.expression, problem.epilogue.operands}),
            .record = record,
            .sum_factor = sum_factor,
            .most_mean = most_mean};
  };
  if (!multiplies_bytes(problem)) return kernels(wide_record(wide_form(problem, choices), layout), 0, 0, 0);
  const ByteScheme bytes = byte_scheme_of(problem, !choices.direct());
  return kernels(bytes.record, bytes.run, -bytes.offset, bytes.most_mean);
}

double strip_cost(i64 width, const Record& record, int rows) {
  return static_cast<double>(width) / chunk_values * (decode_cost + product_cost * record.value_bytes() * rows);
}

std::size_t kernel_scratch_bytes(const MatmulChoices& choices, int padded_rows, const Target& target) {
  return static_cast<std::size_t>(panel_strip_vectors + padded_rows) * choices.strips * vector_bytes_of(target);
}

i64 slab_rows(const MatmulProblem& problem, const MatmulChoices& choices) {
  if (choices.direct()) return choices.rows;
  return round_up(divide_up(problem.rows, divide_up(problem.rows, most_slab_rows)), choices.rows);
}

MatmulSplit plan_split(const MatmulProblem& slab, const MatmulChoices& choices, const Record& record,
                       Capacity capacity) {
  const PackedMatrix weight = packed_matrix(slab.extent, slab.target);
  const double chunks = static_cast<double>(weight.width) / chunk_values;
  const int panel_strips = std::max(choices.strips, 1);
  const int panels = divide_up(weight.strips, panel_strips);
  const int tiles = divide_up(static_cast<int>(slab.rows), choices.rows);
  const auto panel_cost = [&](int rows) { return panel_strips * strip_cost(weight.width, record, rows); };
  const int threads = static_cast<int>(
      std::clamp<double>(panels * panel_cost(tiles * choices.rows) / least_task_cost, 1, capacity.processors));

  // More bands mean less to prepare for each worker, and more to decode.
  MatmulSplit best;
  double least_cost = std::numeric_limits<double>::infinity();
  for (int most_bands = 1; most_bands <= std::min(threads, tiles); ++most_bands) {
    const int rows = divide_up(tiles, most_bands) * choices.rows;
    const int bands = divide_up(tiles * choices.rows, rows);
    const int band_shares = std::min(threads / bands, panels);
    const int share_panels = divide_up(panels, band_shares);
    const double alone = chunks * rows * prepare_cost;
    const double together = alone / band_shares + chunks * rows * fetch_cost + barrier_cost;
    const double products = share_panels * panel_cost(rows);
    if (products + std::min(alone, together) >= least_cost) continue;
    least_cost = products + std::min(alone, together);

    const int tasks =
        std::clamp(static_cast<int>(std::min(products / least_task_cost, most_tasks_each)), 1, panels / band_shares);
    // Helping with another band starts with preparing it.
    const double entry_cost = bands > 1 && alone <= together ? alone : 0;
    best = {.bands = bands,
            .band_rows = rows,
            .shares = {.count = bands * band_shares,
                       .tasks_each = tasks,
                       .unshared = tasks == 1 ? 1 : static_cast<int>(std::ceil(entry_cost * tasks / products))},
            .private_records = alone <= together};
  }
  best.band_record_bytes = round_up(static_cast<std::size_t>(weight.chunks()) * best.band_rows * record.bytes(), 64);
  best.kernel_scratch_bytes = kernel_scratch_bytes(choices, best.band_rows, slab.target);
  return best;
}

}  // namespace rudajit::host
