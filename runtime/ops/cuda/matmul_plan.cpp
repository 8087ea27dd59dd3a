#include "runtime/ops/cuda/matmul_plan.hpp"

#include <algorithm>
#include <limits>

#include "runtime/format_layout.hpp"
#include "runtime/ops/cuda/schedule.hpp"
#include "runtime/ops/cuda/selected_plan.hpp"
#include "runtime/ops/cuda/templates.hpp"

namespace rudajit::cuda {
namespace {

/// A block asks for more than half of a multiprocessor's shared memory. Were there room for two, a launch that starts
/// early would put two on each multiprocessor that falls idle first, and none on the others.
int exclusive_shared_bytes(const Target& target, int needed) {
  return std::max(needed, max_shared_bytes(target) / 2 + 16);
}

PackedMatrix matrix_of(const WeightExtent& extent) {
  return {nullptr, static_cast<int>(extent.rows), static_cast<int>(extent.width)};
}

/// Whether `fast` decodes otherwise than `exact`. Where it does not, the two share their variants.
int is_rough(const MatmulProblem& problem) {
  const Layout& layout = layout_of(problem.extent.format);
  return static_cast<int>(problem.precision == Precision::fast && operand_type(problem) == DType::bfloat16 &&
                          layout.family != Family::floats && bits_of(layout.encoding) != 8);
}

/// A stage of matmul_stream holds several rounds where x is small, to spare barriers.
constexpr int least_stage_bytes = 8192;

int table_bytes(const StepLayout& step, const MatmulChoices& choices) {
  return choices.pair_table != 0 ? step.pair_table_bytes : step.codebook_bytes;
}

/// As near to the choice as fits beside `other_bytes`.
int queue_depth(const MatmulProblem& problem, const MatmulChoices& choices, int other_bytes) {
  const Layout& layout = layout_of(problem.extent.format);
  const StepLayout step(layout);
  const int round_bytes = choices.warps * std::max(choices.tiles, 1) * step.bytes;
  const int room = max_shared_bytes(problem.target) - table_bytes(step, choices) - other_bytes;
  if (problem.target.sm < 80 || layout.family == Family::floats) return 0;
  return std::min({divide_up(choices.queue_kib * 1024, round_bytes), room / round_bytes, 8});
}

u32 as_count(int count) { return static_cast<u32>(count); }

/// The steps of one tile that a multiprocessor could read while a block of matmul_stream starts and ends.
constexpr i64 block_cost_steps = 28;

/// Experts can have more blocks than there are multiprocessors. A few more waves of smaller blocks may then fill the
/// last wave better.
int tiles_for_groups(const PackedMatrix& weight, int warps, int groups, int processors) {
  const i64 fewest_blocks = divide_up(weight.tiles(), warps);
  const i64 fewest_waves = divide_up(fewest_blocks * groups, processors);
  std::pair<i64, i64> best{std::numeric_limits<i64>::max(), warps};
  for (i64 waves = fewest_waves; waves < fewest_waves + 3; ++waves) {
    const i64 tiles = divide_up(i64{weight.tiles()}, waves * processors / groups);
    best = std::min(best, {waves * (tiles * weight.steps() + block_cost_steps), tiles});
  }
  return static_cast<int>(best.second);
}

/// How far the work of matmul_tiles can reach, which for experts is all that the host knows.
struct TilesExtent {
  Schedule schedule;
  int blocks;
  int split_patches;
  int x_rows;         ///< that `arrange` takes
  int arranged_rows;  ///< of one block of rows
  int row_blocks;
};

TilesExtent extent_of(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity) {
  if (!choices.selected) {
    const auto [schedule, blocks, estimate] = share_out(problem, choices, capacity);
    return {schedule,
            blocks,
            schedule.patches() - schedule.whole,
            schedule.row_blocks * choices.rows,
            choices.rows,
            schedule.row_blocks};
  }
  const Grouping grouping(problem, choices);
  const Schedule schedule = patches_of(problem, choices);
  const i64 most_split = std::min<i64>(capacity.processors - 1, i64{grouping.most_groups} * schedule.column_blocks);
  const bool may_split = Schedule::least_share + Schedule::part_steps < schedule.steps;
  return {schedule,
          capacity.processors,
          may_split ? static_cast<int>(most_split) : 0,
          static_cast<int>(problem.rows),
          grouping.most_positions,
          1};
}

}  // namespace

StreamPlan plan_stream(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity,
                       bool x_is_plain) {
  const PackedMatrix weight = matrix_of(problem.extent);
  const DType operand = operand_type(problem);

  const Grouping grouping(problem, choices);
  const bool sorted = choices.selected && grouping.sorted;
  const int row_blocks = sorted ? grouping.most_groups : divide_up(static_cast<int>(problem.rows), choices.rows);
  const int slots = std::max(1, capacity.processors / row_blocks);
  const int block_tiles = choices.selected
                              ? tiles_for_groups(weight, choices.warps, grouping.likely_groups, capacity.processors)
                              : divide_up(weight.tiles(), round_up(divide_up(weight.tiles(), choices.warps), slots));

  // The depth is comptime, so it must not depend on the shape: the ring gets what it leaves.
  const int step_bytes = step_columns * choices.rows * size_of(operand);
  const StepLayout step(layout_of(problem.extent.format));
  const int depth = queue_depth(problem, choices, barrier_bytes + 10 * step_bytes);
  const int fixed_bytes =
      table_bytes(step, choices) + barrier_bytes + choices.warps * stream_warp_bytes(depth * step.bytes, choices.rows);
  const int padding_bytes = stream_stage_bytes(choices.rows, stream_pitch(0, size_of(operand)));
  const int room_steps = (max_shared_bytes(problem.target) - fixed_bytes - max_stages * padding_bytes) / step_bytes;
  const int slices = std::min({choices.warps / block_tiles, weight.steps(), room_steps / 2});
  const int rounds = divide_up(weight.steps(), slices);
  const bool converts_first =
      sorted || (!x_is_plain && (rounds * slices > room_steps || (row_blocks > 1 && !choices.selected)));
  int stage_steps = rounds * slices;
  int stages = 1;
  if (x_is_plain || converts_first) {
    stage_steps = std::clamp(std::min(least_stage_bytes / step_bytes, room_steps / 2) / slices, 1, rounds) * slices;
    stages = std::clamp(choices.ring_kib * 1024 / (stage_steps * step_bytes), 2,
                        std::min(room_steps / stage_steps, max_stages));
  }

  const i64 padded_width = i64{weight.steps()} * step_columns;
  const int convert_blocks =
      converts_first ? static_cast<int>(divide_up(padded_width * size_of(operand) / 16, helper_threads)) : 0;
  const int selected = choices.selected ? 1 : 0;
  const i64 converted_rows = sorted ? grouping.most_positions : problem.rows;
  const Variant variant(templates().stream, problem.target,
                        {problem.extent.format.index(), static_cast<int>(operand), choices.rows, choices.scale_sums,
                         choices.scale_sums != 0 ? 0 : is_rough(problem), choices.warps, depth, choices.pair_table,
                         selected, problem.epilogue.expression, problem.epilogue.operands});
  return {.convert = {.variant = {templates().convert, problem.target, {static_cast<int>(operand), selected}},
                      .grid = {as_count(convert_blocks), static_cast<u32>(problem.rows), 1},
                      .threads = helper_threads,
                      .overlaps = true},
          .multiply = {.variant = variant,
                       .grid = {as_count(divide_up(weight.tiles(), block_tiles)), as_count(row_blocks), 1},
                       .threads = (choices.warps + loading_warps) * warp_size,
                       .shared_bytes = exclusive_shared_bytes(
                           problem.target, fixed_bytes + stages * (stage_steps * step_bytes + padding_bytes)),
                       .overlaps = true},
          .arguments = {.operands = {},
                        .block_tiles = block_tiles,
                        .block_tiles_inverse = small_inverse(block_tiles),
                        .slices = slices,
                        .stages = stages,
                        .stage_steps = stage_steps,
                        .x_is_plain = x_is_plain || converts_first,
                        .selection = {}},
          .converted = {nullptr, padded_width, 1, static_cast<Element>(operand)},
          .converted_bytes =
              converts_first ? static_cast<std::size_t>(converted_rows * padded_width * size_of(operand)) : 0};
}

TilesPlan plan_tiles(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity) {
  const int operand = static_cast<int>(operand_type(problem));
  const int dtype = static_cast<int>(problem.dtype);

  const int selected = choices.selected ? 1 : 0;
  const EpilogueKind& epilogue = problem.epilogue;
  const auto [schedule, blocks, split_patches, x_rows, arranged_rows, row_blocks] =
      extent_of(problem, choices, capacity);

  const int stages = std::clamp(choices.ring_kib * 1024 / stage_bytes(choices.rows), 2, max_stages);
  const int ring_bytes = stages * stage_bytes(choices.rows) + barrier_bytes;
  const int depth = queue_depth(problem, choices, ring_bytes);
  const StepLayout step(layout_of(problem.extent.format));
  const int queue_bytes = depth * choices.warps * choices.tiles * step.bytes;
  Target target = problem.target;
  target.arch_specific = target.sm == 90 && choices.tiles == 1;

  // `arrange` takes four steps at a time where that still leaves every multiprocessor some work.
  const int row_groups = divide_up(x_rows, helper_threads / 16);
  const int step_groups =
      std::clamp(divide_up(capacity.processors, row_groups), divide_up(schedule.steps, 4), schedule.steps);
  const int patch_values = schedule.block_rows * schedule.block_columns;
  return {.arrange = {.variant = {templates().arrange, problem.target, {operand, selected}},
                      .grid = {as_count(step_groups), as_count(row_groups), 1},
                      .threads = helper_threads,
                      .overlaps = true},
          .multiply = {.variant = {templates().tiles,
                                   target,
                                   {problem.extent.format.index(), operand, dtype, choices.rows, is_rough(problem),
                                    choices.warps, choices.tiles, depth, choices.pair_table, selected,
                                    epilogue.expression, epilogue.operands}},
                       .grid = {as_count(blocks), 1, 1},
                       .threads = (choices.warps + copying_warps(choices.rows)) * warp_size,
                       .shared_bytes =
                           exclusive_shared_bytes(target, ring_bytes + table_bytes(step, choices) + queue_bytes),
                       .overlaps = true},
          .reduce = {.variant = {templates().reduce,
                                 problem.target,
                                 {dtype, selected, epilogue.expression, epilogue.operands}},
                     .grid = {as_count(divide_up(patch_values, 4 * helper_threads)), as_count(split_patches), 1},
                     .threads = helper_threads,
                     .overlaps = true},
          .arguments = {.operands = {},
                        .schedule = schedule,
                        .arranged = nullptr,
                        .partials = nullptr,
                        .stages = stages,
                        .arranged_rows = arranged_rows,
                        .selection = {}},
          .arranged_bytes = std::size_t{1} * row_blocks * schedule.steps * stage_bytes(arranged_rows),
          .partial_bytes = split_patches == 0 ? 0 : sizeof(float) * schedule.slot_start(split_patches, blocks)};
}

}  // namespace rudajit::cuda
