#include "runtime/ops/host/plan.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "common/format_table.hpp"
#include "runtime/format_layout.hpp"
#include "runtime/ops/host/templates.hpp"

namespace rudajit::host {
namespace {

// A task is worth more than waking a thread for it, and there are enough of them for a slow core to take fewer.
constexpr i64 least_task_bytes = 32 << 10;
// A stream starts cold, so a thread gets several only when they are this long.
constexpr i64 long_task_bytes = 256 << 10;
constexpr i64 least_task_products = 1 << 20;
constexpr i64 tasks_per_thread = 8;
// Fewer rows than this do not repay decoding a panel again.
constexpr int least_task_rows = 32;

template <class F>
constexpr LevelRange range_if_quantized() {
  if constexpr (F::layout.family == Family::floats) {
    return {};
  } else {
    return level_range<F>();
  }
}

#define RJ_RANGE(NAME) range_if_quantized<formats::NAME>(),
constexpr std::array level_ranges{RJ_FORMATS(RJ_RANGE)};

int vector_bytes_of(const Target& target) {
  if (target.cpu == CpuLevel::x86_64_v4 || target.cpu == CpuLevel::x86_64_v4_vnni) return 64;
  return target.cpu == CpuLevel::x86_64_v3 ? 32 : 16;
}

bool rounds_activations(Format format, Precision precision) {
  return precision == Precision::fast && layout_of(format).family != Family::floats;
}

/// Up to `wanted` tasks, in whole rounds of the threads where there are that many.
int task_count(i64 wanted, i64 pieces, Capacity capacity) {
  const i64 threads = capacity.processors;
  if (threads == 1) return 1;
  const i64 tasks = std::clamp<i64>(std::min(wanted, pieces), 1, threads * tasks_per_thread);
  return static_cast<int>(tasks > threads && tasks < pieces ? tasks / threads * threads : tasks);
}

void split_panels(MatmulArguments& arguments, const MatmulChoices& choices, Capacity capacity) {
  const PackedMatrix& weight = arguments.weight;
  const i64 panels = divide_up(weight.strips, choices.tile_strips);
  const i64 work = i64{weight.rows} * weight.width / (least_task_products / max_slab_rows) * arguments.padded_rows;
  const i64 wanted = work / max_slab_rows;
  arguments.strip_parts = static_cast<int>(std::clamp<i64>(wanted, 1, panels));
  // Rows are split only where panels alone would leave threads idle.
  const i64 busy = capacity.processors == 1 ? 1 : std::min<i64>(wanted, 4 * i64{capacity.processors});
  const int most_row_parts = std::max(1, arguments.padded_rows / std::max(least_task_rows, choices.tile_rows));
  arguments.row_parts = static_cast<int>(std::clamp<i64>(divide_up(busy, panels), 1, most_row_parts));
}

}  // namespace

PackedMatrix packed_matrix(const WeightExtent& extent, const Target& target) {
  const int vector_bytes = vector_bytes_of(target);
  return {.data = nullptr,
          .strip_bytes = PackedLayout(layout_of(extent.format)).row_words(extent.width) * vector_bytes,
          .rows = static_cast<int>(extent.rows),
          .width = static_cast<int>(extent.width),
          .strips = static_cast<int>(divide_up(extent.rows, vector_bytes / 4))};
}

int streaming_tasks(i64 bytes, i64 pieces, Capacity capacity) {
  const i64 one_each = std::min<i64>(bytes / least_task_bytes, capacity.processors);
  return task_count(std::max(one_each, bytes / long_task_bytes), pieces, capacity);
}

MatmulChoices MatmulChoices::defaults(Format format, Precision precision, const Target& target) {
  const bool rounded = rounds_activations(format, precision);
  const bool few_registers = target.cpu == CpuLevel::x86_64 || target.cpu == CpuLevel::x86_64_v3;
  if (few_registers) return {.direct_rows = 4, .tile_strips = 2, .tile_rows = rounded ? 4 : 6, .prefetch_bytes = 4096};
  return {.direct_rows = 8, .tile_strips = 3, .tile_rows = rounded ? 4 : 8, .prefetch_bytes = 4096};
}

MatmulPlan plan_matmul(const WeightExtent& extent, int rows, Precision precision, const Target& target,
                       const MatmulChoices& choices, Capacity capacity) {
  const Layout& layout = layout_of(extent.format);
  const int format = extent.format.index();
  const bool rounded = rounds_activations(extent.format, precision);
  const bool direct = rows <= choices.direct_rows;
  const int padded_rows =
      direct ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows))) : round_up(rows, choices.tile_rows);
  const PackedMatrix weight = packed_matrix(extent, target);
  const ByteScheme bytes(layout, level_ranges[format], target.cpu == CpuLevel::x86_64_v4_vnni, !direct);
  const Record record = rounded ? bytes.record : float_record(layout);
  const int flag = rounded ? 1 : 0;

  MatmulPlan plan{
      .prepare = {.variant = {templates().prepare, target, {flag, record.group}}},
      .multiply = {.variant = direct ? Variant(templates().matmul_direct, target, {format, flag, padded_rows})
                                     : Variant(templates().matmul_panel, target,
                                               {format, flag, choices.tile_strips, choices.tile_rows})},
      .prepare_arguments = {.x = {},
                            .records = nullptr,
                            .rows = rows,
                            .padded_rows = padded_rows,
                            .width = weight.width,
                            .tasks = streaming_tasks(extent.width * rows * 2, padded_rows, capacity),
                            .sum_factor = -bytes.offset},
      .multiply_arguments = {.weight = weight,
                             .records = nullptr,
                             .out = {},
                             .bias = {},
                             .rows = rows,
                             .padded_rows = padded_rows,
                             .strip_parts = 1,
                             .row_parts = 1,
                             .prefetch_bytes = choices.prefetch_bytes},
      .record_bytes = static_cast<std::size_t>(weight.chunks()) * padded_rows * record.bytes()};

  MatmulArguments& arguments = plan.multiply_arguments;
  if (direct) {
    arguments.strip_parts = streaming_tasks(weight.strips * weight.strip_bytes, weight.strips, capacity);
  } else {
    split_panels(arguments, choices, capacity);
    plan.multiply.shared_bytes =
        (panel_strip_vectors(rounded) + padded_rows) * choices.tile_strips * vector_bytes_of(target);
  }
  plan.prepare.grid[0] = plan.prepare_arguments.tasks;
  plan.multiply.grid[0] = arguments.strip_parts * arguments.row_parts;
  return plan;
}

}  // namespace rudajit::host
