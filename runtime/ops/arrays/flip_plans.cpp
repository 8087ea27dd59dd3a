#include "runtime/ops/arrays/flip_plans.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "runtime/ops/parameters.hpp"

namespace rudajit::arrays {
namespace {

/// Of the elements that move in one access.
constexpr int most_element_bytes = 16;

Ends ends_of(const Layout& layout, bool swaps) { return {layout.in, layout.out, swaps}; }

// ---- On a CPU

const std::array rows_parameters{boolean_parameter("permutes", true)};
const KernelTemplate rows_kernel{.name = "flip_rows",
                                 .header = "host/arrays/flip.hpp",
                                 .symbol = "rudajit::host::FlipRows",
                                 .parameters = rows_parameters,
                                 .summary = "flip of rows that are contiguous on both sides"};

const std::array blocks_parameters{integer_parameter("element_bytes", 4, 1, most_element_bytes)};
const KernelTemplate blocks_kernel{.name = "flip_blocks",
                                   .header = "host/arrays/flip.hpp",
                                   .symbol = "rudajit::host::FlipBlocks",
                                   .parameters = blocks_parameters,
                                   .summary = "flip of strided or transposed elements"};

/// The bytes that one instruction permutes.
int window_bytes(const Target& target) {
  return target.cpu == CpuLevel::x86_64_v4_vnni || target.cpu == CpuLevel::x86_64_v4_bf16 ? 64 : 16;
}

bool permutes(const Units& units, const Target& target) {
  return units.has_reversed_rows() && units.bytes <= window_bytes(target);
}

void fill_table(FlipRowsArguments& arguments, const Cells& cells, int window) {
  const int cell_bytes = static_cast<int>(cells.bytes);
  arguments.advance = window / cell_bytes * cell_bytes;
  std::ranges::fill(arguments.table, 0);
  arguments.table[0] = cells.first_source + (arguments.reversed ? window - cell_bytes : 0);
  const auto repeat = [&](i64 bytes, i64 until, i64 step) {
    for (; bytes < until; bytes *= 2, step *= 2) {
      for (i64 i = 0; i < std::min(bytes, until - bytes); ++i) arguments.table[bytes + i] = arguments.table[i] + step;
    }
  };
  for (const Extent& extent : cells.inner) repeat(extent.out, extent.out * extent.size, extent.in);
  repeat(cell_bytes, arguments.advance, cells.row.in);
}

void copy_rows(Launcher& launcher, const Layout& layout, CopyKind kind, bool permuted) {
  const int window = window_bytes(launcher.target);
  const Cells cells(layout, permuted ? window : 1);
  FlipRowsArguments arguments;
  arguments.ends = {cells.start(layout), layout.out, kind != CopyKind::apart};
  arguments.reversed = cells.row.in < 0;
  i64 piece_cells = piece_bytes;
  if (permuted) {
    fill_table(arguments, cells, window);
    piece_cells = piece_bytes / arguments.advance * (window / cells.bytes);
  }
  const i64 row_bytes = cells.row.size * cells.bytes;
  if (2 * row_bytes <= piece_bytes && !cells.outer.empty() && is_dense_or_flipped(cells.outer[0], row_bytes)) {
    arguments.row_step = static_cast<int>(cells.outer[0].in);
    arguments.ends.in += (arguments.row_step < 0 ? row_bytes : 0) - (arguments.reversed ? row_bytes : 0);
    set_pieces(arguments.pieces, cells.outer[0], piece_bytes / row_bytes, row_bytes, cells.outer.subspan(1));
  } else {
    arguments.row_step = 0;
    set_pieces(arguments.pieces, cells.row, piece_cells, cells.bytes, cells.outer);
  }

  // Streaming pays where the output has long stretches with no gap.
  i64 stretch = 1;
  for (const Extent& extent : layout.extents()) stretch *= extent.out == stretch ? extent.size : 1;
  const i64 bytes = elements_in(layout.extents());
  arguments.streams = kind == CopyKind::apart && bytes >= least_streamed_bytes && stretch >= piece_bytes;
  arguments.prefetches = bytes >= least_streamed_bytes / 8;
  arguments.tasks = launcher.tasks(bytes, arguments.pieces.count);
  launcher.launch(host_launch({rows_kernel, launcher.target, {permuted}}, arguments.tasks), arguments);
}

void copy_on_host(Launcher& launcher, const Layout& layout, CopyKind kind) {
  const Units units(layout);
  const bool permuted = permutes(units, launcher.target);
  if (permuted || units.bytes > most_element_bytes || units.axes.empty()) {
    return copy_rows(launcher, layout, kind, permuted);
  }
  const int square_side = units.bytes < 4 ? 128 : 64;
  const int block_elements = square_side * square_side;
  const std::size_t second = fastest_input_axis(units.axes);
  const int columns = static_cast<int>(std::min<i64>(units.axes[0].size, second > 0 ? square_side : block_elements));
  BlocksArguments arguments;
  arguments.ends = ends_of(layout, kind != CopyKind::apart);
  set_blocks(arguments, units.axes, std::max<std::size_t>(second, 1), columns, block_elements / columns);
  arguments.tasks = launcher.tasks(2 * elements_in(layout.extents()), arguments.blocks);
  const Variant variant(blocks_kernel, launcher.target, {static_cast<int>(units.bytes)});
  launcher.launch(host_launch(variant, arguments.tasks), arguments);
}

std::size_t inner_axes_on_host(const Layout& layout, const Target& target) {
  return permutes(Units(layout), target) ? Cells(layout, window_bytes(target)).inner.size() : 0;
}

// ---- On a GPU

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

const FlipPlanner& host_flip() {
  static constexpr FlipPlanner planner{inner_axes_on_host, copy_on_host,
                                       [] { return std::vector{&rows_kernel, &blocks_kernel}; }};
  return planner;
}

const FlipPlanner& cuda_flip() {
  static constexpr FlipPlanner planner{inner_axes_on_gpu, copy_on_gpu,
                                       [] { return std::vector{&words_kernel, &tiles_kernel, &transposed_kernel}; }};
  return planner;
}

}  // namespace rudajit::arrays
