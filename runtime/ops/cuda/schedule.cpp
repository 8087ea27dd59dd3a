#include "runtime/ops/cuda/schedule.hpp"

#include <algorithm>

namespace rudajit::cuda {
namespace {

// Fitted to an H100, in microseconds, for a patch of 128 weight rows.
constexpr double decode_step = 0.36;     // a step of few rows waits for its weights to be decoded
constexpr double step_per_row = 0.0034;  // and each row of x adds tensor-core time
constexpr double part_start = 1.2;       // filling the pipeline
constexpr double store_per_row = 0.008;  // writing a part's sums
constexpr double reduce_launch = 1.6;
constexpr double reduce_per_row = 0.0002;  // reading them back, which all multiprocessors share

/// With `share` steps of the last, partial round's patches for each block; all of a patch's steps means no split.
SharedWork with_share(Schedule schedule, int share, int processors) {
  const double width = schedule.block_columns / 128.0;
  const double step = width * (decode_step + step_per_row * schedule.block_rows);
  const double part = part_start + width * store_per_row * schedule.block_rows;
  const double whole_patch = schedule.steps * step + part;
  if (share == schedule.steps) {
    schedule.whole = schedule.patches();
    schedule.share = 1;
    return {schedule, std::min(schedule.patches(), processors),
            divide_up(schedule.patches(), processors) * whole_patch};
  }
  const int rounds = schedule.patches() / processors;
  const int split = schedule.patches() % processors;
  const int sharing_blocks = divide_up(split * schedule.steps, share);
  const bool straddles = schedule.steps % share != 0;
  const int slots = sharing_blocks + (straddles ? split : 0);
  schedule.whole = rounds * processors;
  schedule.share = share;
  return {schedule, rounds > 0 ? processors : sharing_blocks,
          rounds * whole_patch + share * step + (straddles ? 2 : 1) * part + reduce_launch +
              slots * width * reduce_per_row * schedule.block_rows};
}

}  // namespace

Schedule patches_of(const MatmulProblem& problem, const MatmulChoices& choices) {
  Schedule schedule{};
  schedule.block_rows = choices.rows;
  schedule.block_columns = choices.warps * std::max(choices.tiles, 1) * tile_rows;
  schedule.row_blocks = divide_up(static_cast<int>(problem.rows), schedule.block_rows);
  schedule.column_blocks = divide_up(static_cast<int>(problem.extent.rows), schedule.block_columns);
  schedule.steps = divide_up(static_cast<int>(problem.extent.width), step_columns);
  return schedule;
}

SharedWork share_out(const MatmulProblem& problem, const MatmulChoices& choices, const Capacity& capacity) {
  const Schedule schedule = patches_of(problem, choices);
  const int processors = capacity.processors;
  const int rest = schedule.patches() % processors;
  const SharedWork unsplit = with_share(schedule, schedule.steps, processors);
  if (rest == 0 || choices.split == Split::never) return unsplit;
  const SharedWork even = with_share(schedule, divide_up(schedule.steps, processors / rest), processors);
  const SharedWork everywhere = with_share(schedule, divide_up(rest * schedule.steps, processors), processors);
  if (choices.split != Split::automatic) return choices.split == Split::evenly ? even : everywhere;
  return std::ranges::min({unsplit, even, everywhere}, {}, &SharedWork::microseconds);
}

}  // namespace rudajit::cuda
