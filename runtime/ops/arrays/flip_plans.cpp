// A flip's launches on a CPU.
#include "runtime/ops/arrays/flip_plans.hpp"

#include <algorithm>

#include "runtime/ops/parameters.hpp"

namespace rudajit::arrays {
namespace {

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

}  // namespace

const FlipPlanner& host_flip() {
  static constexpr FlipPlanner planner{inner_axes_on_host, copy_on_host,
                                       [] { return std::vector{&rows_kernel, &blocks_kernel}; }};
  return planner;
}

}  // namespace rudajit::arrays
