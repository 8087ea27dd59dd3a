// A flip's launches on a GPU.
#include <algorithm>
#include <bit>
#include <limits>

#include "runtime/ops/arrays/flip_plans.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::arrays {
namespace {

const std::array words_parameters{integer_parameter("word_bytes", 16, 1, most_element_bytes),
                                  integer_parameter("element_bytes", 4, 1, most_element_bytes),
                                  integer_parameter("rank", 2, 1, max_axes), boolean_parameter("wide"),
                                  boolean_parameter("swaps")};
const KernelTemplate words_kernel{.name = "flip_words",
                                  .header = "cuda/arrays/flip.cuh",
                                  .symbol = "rudajit::cuda::FlipWords",
                                  .cuda = true,
                                  .parameters = words_parameters,
                                  .summary = "Flip in aligned words of up to 16 bytes"};

const std::array tiles_parameters{integer_parameter("grain_bytes", 1, 1, 2)};
const KernelTemplate tiles_kernel{.name = "flip_tiles",
                                  .header = "cuda/arrays/flip.cuh",
                                  .symbol = "rudajit::cuda::FlipTiles",
                                  .cuda = true,
                                  .parameters = tiles_parameters,
                                  .summary = "Flip of rows that line up with no word, through shared memory"};

const std::array transposed_parameters{words_parameters[0]};
const KernelTemplate transposed_kernel{.name = "flip_transposed",
                                       .header = "cuda/arrays/flip.cuh",
                                       .symbol = "rudajit::cuda::FlipTransposed",
                                       .cuda = true,
                                       .parameters = transposed_parameters,
                                       .summary = "Flip of an input whose fastest axis is not the output's"};

/// The widest words in which a copy can be made.
struct Words {
  explicit Words(const Layout& layout) : in(layout.in) {
    const Units units(layout);
    const auto widest = [&](i64 row_bytes, u64 input) {
      int most = common_alignment(most_element_bytes, row_bytes, input, address(layout.out));
      for (const Extent& extent : outer) most = common_alignment(most, extent.in, extent.out);
      return most;
    };
    if (units.has_reversed_rows() && std::has_single_bit(static_cast<u64>(units.bytes))) {
      outer = units.axes.subspan(1);
      const i64 row_bytes = units.bytes * units.axes[0].size;
      if (bytes = widest(row_bytes, address(in) + units.bytes); bytes > units.bytes) {
        element_bytes = static_cast<int>(units.bytes);
        in += element_bytes - bytes;
        row = {row_bytes / bytes, -bytes, bytes};
        return;
      }
    }
    outer = units.axes;
    element_bytes = bytes = widest(units.bytes, address(in));
    row = {units.bytes / bytes, bytes, bytes};
  }

  u8* in;
  int bytes = 1;
  int element_bytes = 1;
  Extent row{};
  std::span<const Extent> outer;
};

/// Words of 4 bytes keep memory busy by themselves. Tiles need some size, and some work to pay for their tables.
bool takes_tiles(const Layout& layout, const Words& words) {
  constexpr i64 least_tile_bytes = 1024;
  constexpr i64 least_bytes = 32 << 10;
  if (words.bytes >= 4 || elements_in(layout.extents()) < least_bytes) return false;
  const Cells cells(layout, flip_tile_bytes);
  return cells.bytes * cells.row.size >= least_tile_bytes;
}

/// How far the input reaches below and above its first byte.
std::pair<i64, i64> input_reach(const Layout& layout) {
  std::pair<i64, i64> reach{0, 1};
  for (const Extent& extent : layout.extents())
    (extent.in < 0 ? reach.first : reach.second) += (extent.size - 1) * extent.in;
  return reach;
}

void copy_tiles(Launcher& launcher, const Layout& layout, CopyKind kind, int grain_bytes) {
  const Cells cells(layout, flip_tile_bytes);
  i64 each = divide_up(cells.row.size, divide_up(cells.row.size, flip_tile_bytes / cells.bytes));
  if (cells.bytes == 1) each = round_up(each, grain_bytes);
  FlipTilesArguments arguments;
  arguments.ends = {cells.start(layout), layout.out, kind == CopyKind::swap};
  arguments.reversed = cells.row.in < 0;
  arguments.first_source = static_cast<int>(cells.first_source + (arguments.reversed ? (each - 1) * cells.bytes : 0));
  arguments.within.rank = 0;
  for (const Extent& extent : cells.inner) arguments.within.axis[arguments.within.rank++] = extent.axis();
  arguments.within.axis[arguments.within.rank++] = cells.row.axis();
  set_pieces(arguments.tiles, cells.row, each, cells.bytes, cells.outer);
  // In a swap the output is read too, and it lies below the input.
  const auto [below, above] = input_reach(layout);
  arguments.low = kind == CopyKind::swap ? layout.out : layout.in + below;
  arguments.high = layout.in + above;
  const i64 blocks = std::min(arguments.tiles.count, i64{launcher.processors} * flip_tile_blocks);
  launcher.launch(gpu_launch({tiles_kernel, launcher.target, {grain_bytes}}, blocks, flip_tile_shared_bytes),
                  arguments);
}

void copy_transposed(Launcher& launcher, const Layout& layout, const Words& words, std::size_t second) {
  const int side = transposed_side(words.bytes);
  BlocksArguments arguments;
  arguments.ends = ends_of(layout, false);
  set_blocks(arguments, words.outer, second, side, side);
  const int shared_bytes = side * transposed_pitch(words.bytes) * words.bytes;
  launcher.launch(gpu_launch({transposed_kernel, launcher.target, {words.bytes}}, arguments.blocks, shared_bytes),
                  arguments);
}

void copy_words(Launcher& launcher, const Layout& layout, CopyKind kind, const Words& words) {
  const bool swaps = kind == CopyKind::swap;
  FlipWordsArguments<> arguments;
  arguments.ends = {words.in, layout.out, swaps};
  arguments.words = words.row.size * elements_in(words.outer);
  set_axes(arguments.axes, words.row, words.outer);
  i64 reach = 0;
  for (const Extent& extent : layout.extents()) reach += extent.size * std::max(std::abs(extent.in), extent.out);
  const bool wide = reach > std::numeric_limits<i32>::max();
  const Variant variant(words_kernel, launcher.target,
                        {words.bytes, words.element_bytes, arguments.axes.rank, wide, swaps});
  launcher.launch(gpu_launch(variant, divide_up(arguments.words, block_threads * words_a_thread(words.bytes))),
                  arguments);
}

void copy_on_gpu(Launcher& launcher, const Layout& layout, CopyKind kind) {
  const Words words(layout);
  if (takes_tiles(layout, words)) return copy_tiles(launcher, layout, kind, words.element_bytes);
  if (kind == CopyKind::apart && words.row.size == 1 && words.element_bytes == words.bytes && !words.outer.empty()) {
    constexpr i64 least_side = 16;
    const std::size_t second = fastest_input_axis(words.outer);
    if (second > 0 && std::min(words.outer[0].size, words.outer[second].size) >= least_side) {
      return copy_transposed(launcher, layout, words, second);
    }
  }
  copy_words(launcher, layout, kind, words);
}

std::size_t inner_axes_on_gpu(const Layout& layout, const Target& /*target*/) {
  return takes_tiles(layout, Words(layout)) ? Cells(layout, flip_tile_bytes).inner.size() : 0;
}

}  // namespace

const FlipPlanner& cuda_flip() {
  static constexpr FlipPlanner planner{inner_axes_on_gpu, copy_on_gpu,
                                       [] { return std::vector{&words_kernel, &tiles_kernel, &transposed_kernel}; }};
  return planner;
}

}  // namespace rudajit::arrays
