#include <algorithm>
#include <limits>
#include <optional>

#include "cuda/matrix_exp/arguments.hpp"
#include "runtime/ops/matrix_exp/plan.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::expm {
namespace {

constexpr int max_thread_order = 6;
constexpr int max_baked_order = 32;
constexpr int max_team_order = 96;
/// Orders above max_baked_order share a variant in groups of this many.
constexpr int order_step = 8;
/// Of a thread's 255 registers, what its working matrices may take.
constexpr int most_matrix_words = 200;

const KernelTemplate& threads_template() {
  static const auto parameters = kind_parameters({integer_parameter("order", 4, 1, max_thread_order)});
  static const KernelTemplate kernel{.name = "matrix_exp_threads",
                                     .header = "cuda/matrix_exp/threads.cuh",
                                     .symbol = "rudajit::expm::Threads",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "matrix_exp of the smallest matrices: one in each thread"};
  return kernel;
}

const KernelTemplate& teams_template() {
  static const auto parameters = kind_parameters(
      {integer_parameter("order", 16, 0, max_baked_order), integer_parameter("down", 4, 1, 32),
       integer_parameter("across", 2, 1, 16), integer_parameter("rows", 4, 1, 8), integer_parameter("runs", 2, 1, 8)});
  static const KernelTemplate kernel{
      .name = "matrix_exp_teams",
      .header = "cuda/matrix_exp/teams.cuh",
      .symbol = "rudajit::expm::Teams",
      .cuda = true,
      .parameters = parameters,
      .summary = "matrix_exp in the registers of down x across threads; order 0 takes any"};
  return kernel;
}

const KernelTemplate& tiles_template() {
  static const auto parameters = kind_parameters({integer_parameter("tile", 64, 48, 128, 16)});
  static const KernelTemplate kernel{.name = "matrix_exp_tiles",
                                     .header = "cuda/matrix_exp/tiles.cuh",
                                     .symbol = "rudajit::expm::Tiles",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "matrix_exp of large matrices, whose tiles the blocks share out"};
  return kernel;
}

/// A multiprocessor's cycles for one product of one matrix, with its share of the work between products. It issues four
/// instructions a cycle, or two in f64, and a wide access to shared memory takes about three cycles.
double team_cycles(const TeamShape& shape, int order) {
  const EntryType entry = shape.entry;
  const double accesses = static_cast<double>(shape.words()) / 4;
  const double multiplies = shape.rows * shape.runs * entry.run() * entry.parts * entry.parts;
  const double loads = shape.tensor_cores() ? (shape.rows + shape.runs) * entry.parts / 6.0
                                            : 1.0 * shape.rows / shape.step() + accesses / shape.rows;
  const double issue = multiplies * (entry.float_bytes == 8 && !shape.tensor_cores() ? 2 : 1) + loads;
  const double per_k = std::max(issue / 4, 3 * loads);
  const double between = 6 * accesses + 15 + (shape.threads() > warp_size ? 10 : 0);
  // With few warps on a multiprocessor, their waits are not all hidden.
  const int warps = shape.blocks_per_sm() * shape.block_threads() / warp_size;
  const double waits = 1 + std::max(0, 16 - warps) * 0.025;
  return (round_up(order, shape.tensor_cores() ? 4 : 1) * per_k + between) * waits * shape.threads() / warp_size;
}

/// The quickest of those that fit in the registers.
std::optional<TeamShape> search_team(EntryType entry, int order, int sm) {
  constexpr std::array<std::array<int, 2>, 18> teams{{{2, 1},
                                                      {4, 1},
                                                      {2, 2},
                                                      {8, 1},
                                                      {4, 2},
                                                      {8, 2},
                                                      {4, 4},
                                                      {8, 4},
                                                      {16, 4},
                                                      {8, 8},
                                                      {24, 4},
                                                      {8, 12},
                                                      {16, 8},
                                                      {24, 8},
                                                      {16, 12},
                                                      {32, 8},
                                                      {16, 16},
                                                      {24, 12}}};
  std::optional<TeamShape> best;
  for (const auto& [down, across] : teams) {
    const TeamShape shape{{entry, down, across, divide_up(order, down), divide_up(order, across * entry.run()), sm}};
    const bool fits = shape.rows <= 8 && shape.runs <= 8 && shape.registers() <= 224 && shape.blocks_per_sm() > 0 &&
                      (order <= max_baked_order || shape.threads() >= warp_size);
    if (fits && (!best || team_cycles(shape, order) < team_cycles(*best, order))) best = shape;
  }
  return best;
}

std::optional<TeamShape> team_for(EntryType entry, int order, const Target& target) {
  if (order > max_team_order) return {};
  using ByOrder = std::array<std::optional<TeamShape>, max_team_order + 1>;
  const auto index = [](EntryType type, int sm) {
    return (type.float_bytes / 8 * 2 + type.parts - 1) * 2 + (sm >= 80);
  };
  static const auto table = [&] {
    std::vector<ByOrder> all(8);
    for (const EntryType type : {EntryType{4, 1}, {4, 2}, {8, 1}, {8, 2}}) {
      for (const int sm : {75, 80}) {
        for (int n = 1; n <= max_team_order; ++n) {
          all[index(type, sm)][n] = search_team(type, n <= max_baked_order ? n : round_up(n, order_step), sm);
        }
      }
    }
    return all;
  }();
  const std::optional<TeamShape>& shape = table[index(entry, target.sm)][order];
  return shape && shape->shared_bytes() <= max_shared_bytes(target) ? shape : std::nullopt;
}

/// A wide tile loads less for each multiplication, but pads more, and leaves a lone matrix few blocks.
int tile_for(EntryType entry, int order) {
  const auto cost = [&](int tile, double factor) {
    const double padded = round_up(order, tile);
    return padded * padded * factor;
  };
  if (entry.parts == 1 && order > 768 && cost(128, 0.85) < cost(64, 1)) return 128;
  return cost(48, 1.2) < cost(64, 1) ? 48 : 64;
}

CudaPlan plan_tiles(const Problem& problem, EntryType entry, i64 count, const Target& target, Capacity capacity) {
  const int tile = tile_for(entry, problem.order);
  const TileShape shape(entry, tile, target.sm);
  const int across = divide_up(problem.order, tile);
  const i64 tiles = i64{across} * across;
  const i64 resident =
      i64{capacity.processors} * std::clamp(max_shared_bytes(target) / shape.shared_bytes(), 1, shape.blocks_per_sm());
  const i64 benches = std::min(count, divide_up(resident, tiles));
  const i64 offset = round_up(TilesArguments::progress_bytes + tiles * entry.float_bytes, 256);
  return {.launch = {.variant = problem.variant(tiles_template(), target, tile),
                     .grid = {static_cast<u32>(std::min(resident, benches * tiles)), 1, 1},
                     .threads = shape.threads(),
                     .shared_bytes = shape.shared_bytes()},
          .benches = static_cast<int>(benches),
          .tiles_across = across,
          .bench_bytes = offset + slot_count(entry.float_bytes) * tiles * tile * tile * entry.bytes(),
          .matrices_offset = offset};
}

/// A grid that is too large is refused at the launch.
std::array<u32, 3> grid_for(i64 count, int block_matrices) {
  return {static_cast<u32>(std::min<i64>(divide_up(count, block_matrices), std::numeric_limits<u32>::max())), 1, 1};
}

}  // namespace

std::array<const KernelTemplate*, 3> cuda_templates() {
  return {&threads_template(), &teams_template(), &tiles_template()};
}

CudaPlan plan_cuda(const Problem& problem, i64 count, const Target& target, Capacity capacity) {
  const EntryType entry{problem.float_bytes(), problem.parts()};
  const int n = problem.order;
  if (n <= max_thread_order && slot_count(entry.float_bytes) * n * n * entry.bytes() / 4 <= most_matrix_words) {
    constexpr int threads = lone_warps * warp_size;
    return {{.variant = problem.variant(threads_template(), target, n),
             .grid = grid_for(count, threads),
             .threads = threads,
             .shared_bytes = threads * entry.whole_pitch(n) * entry.bytes()}};
  }
  if (const std::optional<TeamShape> shape = team_for(entry, n, target)) {
    return {{.variant = problem.variant(teams_template(), target, n <= max_baked_order ? n : 0, shape->down,
                                        shape->across, shape->rows, shape->runs),
             .grid = grid_for(count, shape->groups() * shape->group_matrices()),
             .threads = shape->block_threads(),
             .shared_bytes = shape->shared_bytes()}};
  }
  return plan_tiles(problem, entry, count, target, capacity);
}

}  // namespace rudajit::expm
