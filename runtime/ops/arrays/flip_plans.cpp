// A flip's launches on a CPU.
#include "runtime/ops/arrays/flip_plans.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "runtime/ops/host/geometry.hpp"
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
                                   .summary = "flip of any strides, an element at a time"};

const std::array squares_parameters{blocks_parameters[0], integer_parameter("side", 4, 1, 64)};
const KernelTemplate squares_kernel{.name = "flip_squares",
                                    .header = "host/arrays/flip_squares.hpp",
                                    .symbol = "rudajit::host::FlipSquares",
                                    .parameters = squares_parameters,
                                    .summary = "flip of an input whose fastest axis is not the output's"};

/// Each more costs a vector one more shuffle.
constexpr int most_woven = 16;
const std::array woven_parameters{blocks_parameters[0], integer_parameter("step", 2, -most_woven, most_woven),
                                  integer_parameter("planes", 1, 1, most_woven)};
const KernelTemplate woven_kernel{.name = "flip_woven",
                                  .header = "host/arrays/flip_woven.hpp",
                                  .symbol = "rudajit::host::FlipWoven",
                                  .parameters = woven_parameters,
                                  .summary = "flip of elements that lie evenly apart, or in a few planes"};

/// How far ahead memory is asked for.
constexpr i64 lead_bytes = 4096;

/// The bytes that one instruction permutes.
int window_bytes(const Target& target) {
  return target.cpu == CpuLevel::x86_64_v4_vnni || target.cpu == CpuLevel::x86_64_v4_bf16 ? 64 : 16;
}

bool permutes(const Units& units, const Target& target) {
  return units.has_reversed_rows() && units.bytes <= window_bytes(target);
}

/// Streaming pays where the output has long stretches with no gap.
bool streams(const Layout& layout) {
  i64 stretch = 1;
  for (const Extent& extent : layout.extents()) stretch *= extent.out == stretch ? extent.size : 1;
  return elements_in(layout.extents()) >= least_streamed_bytes && stretch >= piece_bytes;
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

  const i64 bytes = elements_in(layout.extents());
  arguments.streams = kind == CopyKind::apart && streams(layout);
  arguments.prefetches = bytes >= least_streamed_bytes / 8;
  arguments.tasks = launcher.tasks(bytes, arguments.pieces.count);
  launcher.launch(host_launch({rows_kernel, launcher.target, {permuted}}, arguments.tasks), arguments);
}

void copy_blocks(Launcher& launcher, const Layout& layout, CopyKind kind) {
  const Units units(layout);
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

/// For an input that is contiguous along axis `second`, one way or the other.
class SquaresPlan {
 public:
  SquaresPlan(Launcher& launcher, const Layout& layout, std::size_t second)
      : launcher_(launcher), units_(layout), second_(second), bytes_(elements_in(layout.extents())) {
    std::ranges::copy(units_.axes, axes_.begin());
    arguments_.ends = ends_of(layout, false);
    if (slow().in < 0) axes_[second] = slow().reversed(arguments_.ends.in, arguments_.ends.out);
  }

  void run() {
    const int element_bytes = static_cast<int>(units_.bytes);
    const int vector_bytes = host::vector_bytes_of(launcher_.target);
    const int padded = power_of_two_from(element_bytes);
    const int shorter = static_cast<int>(std::min({fast().size, slow().size, i64{vector_bytes}}));
    const int side = std::clamp(power_of_two_from(shorter) * padded, 16, vector_bytes) / padded;
    const int band = band_columns(element_bytes, side, vector_bytes);
    const int rows = round_up(block_rows(), side);
    set_blocks(arguments_, std::span(axes_).first(units_.axes.size()), second_, round_up(block_columns(rows), band),
               rows);
    set_prefetches(side, band);
    arguments_.streams = bytes_ >= least_streamed_bytes && fast().size * element_bytes >= least_streamed_row_bytes;
    arguments_.tasks = launcher_.tasks(bytes_, arguments_.blocks);
    Launch launch = host_launch({squares_kernel, launcher_.target, {element_bytes, side}}, arguments_.tasks);
    launch.shared_bytes = arguments_.streams ? rows * line_bytes : 0;
    launcher_.launch(launch, arguments_);
  }

 private:
  static constexpr int line_bytes = 64;
  /// Shorter rows of the output share too many of their lines with others.
  static constexpr i64 least_streamed_row_bytes = 512;
  static constexpr i64 least_cut_row_bytes = 4096;
  static constexpr i64 short_row_bytes = 1024;

  [[nodiscard]] const Extent& fast() const { return axes_[0]; }
  [[nodiscard]] const Extent& slow() const { return axes_[second_]; }

  /// A core's own cache holds two bands of a block, and a line of scratch for each of its rows.
  [[nodiscard]] int block_rows() const {
    const i64 affordable = most_scratch_bytes(bytes_) / 2 / launcher_.processors / line_bytes + 1;
    const i64 most = std::min({i64{1024}, 4096 / units_.bytes, affordable});
    return static_cast<int>(divide_up(slow().size, divide_up(slow().size, most)));
  }

  /// A cut costs each row a line that is not streamed, so there are only as many as even out the threads' shares.
  [[nodiscard]] int block_columns(int rows) const {
    constexpr i64 most = 1 << 20;
    const i64 uncut = bytes_ / (units_.bytes * fast().size * slow().size) * divide_up(slow().size, rows);
    const i64 tasks = launcher_.tasks(bytes_, bytes_);
    const i64 threads = std::min<i64>(tasks, launcher_.processors);
    const i64 wanted = std::min(divide_up(tasks, uncut), fast().size * units_.bytes / least_cut_row_bytes + 1);
    const i64 cuts = uncut >= tasks ? 1 : round_up(wanted, threads / std::gcd(uncut, threads));
    return static_cast<int>(std::min(most, divide_up(fast().size, cuts)));
  }

  /// From a band to the next that is read.
  [[nodiscard]] i64 next_band(int band) const {
    if (fast().size > band) return band * fast().in;
    const Axes<>& blocks = arguments_.outer;
    return blocks.axis[blocks.axis[1].size.value > 1 || blocks.rank == 2 ? 1 : 2].in;
  }

  /// Where short rows follow each other, they are prefetched as one stretch, from its low end. Small matrices are
  /// passed in the direction of the axis that holds them.
  [[nodiscard]] i64 stretch_ahead(int band) const {
    const i64 stride = fast().in;
    const bool small = fast().size * std::abs(stride) <= 8 * lead_bytes && arguments_.outer.rank > 2;
    const i64 lead = std::max((small ? fast().size : band) * std::abs(stride), lead_bytes);
    const i64 low_end = std::min<i64>(0, (std::min<i64>(band, fast().size) - 1) * stride);
    return low_end + ((small ? arguments_.outer.axis[2].in : stride) < 0 ? -lead : lead);
  }

  void set_prefetches(int side, int band) {
    const i64 in_stride = std::abs(fast().in);
    const i64 out_stride = std::abs(slow().out);
    arguments_.fetches_rows = in_stride > std::clamp<i64>(2 * slow().size * units_.bytes, line_bytes, short_row_bytes);
    arguments_.ahead.in = arguments_.fetches_rows ? next_band(band) : stretch_ahead(band);
    arguments_.ahead.out =
        out_stride > short_row_bytes ? band * units_.bytes : slow().out * std::max<i64>(side, lead_bytes / out_stride);
  }

  Launcher& launcher_;
  Units units_;
  std::size_t second_;
  i64 bytes_;
  std::array<Extent, max_axes> axes_;
  FlipSquaresArguments arguments_;
};

/// The output is contiguous along axis `along`, which is 1 behind an axis of planes. `channels` is another axis, or 0.
void copy_woven(Launcher& launcher, const Layout& layout, std::size_t along, std::size_t channels) {
  // With channels, the first-level cache holds a piece's input.
  constexpr i64 piece_input_bytes = 32 << 10;

  const Units units(layout);
  const Extent& row = units.axes[along];
  const Extent one{1, 0, 0};
  const Extent planes = along > 0 ? units.axes[0] : one;
  const Extent turns = channels > 0 ? units.axes[channels] : one;
  std::array<Extent, max_axes> rest;
  std::size_t rank = 0;
  for (std::size_t i = along + 1; i < units.axes.size(); ++i) {
    if (i != channels) rest[rank++] = units.axes[i];
  }
  const i64 apart = std::abs(row.in) / units.bytes;
  const bool baked = row.in % units.bytes == 0 && apart <= std::min<i64>(most_woven, 64 / units.bytes);
  const i64 each = round_up(piece_input_bytes / (units.bytes * std::max(turns.size, planes.size)), 64);

  FlipWovenArguments arguments;
  arguments.ends = ends_of(layout, false);
  arguments.streams = streams(layout) && (channels == 0 || row.size * units.bytes >= piece_bytes);
  arguments.stride = row.in;
  arguments.plane_stride = planes.in;
  arguments.channels = turns.axis();
  arguments.ahead = channels > 0 ? std::min(each, row.size) * row.in : row.in < 0 ? -lead_bytes : lead_bytes;
  arguments.fetched_vectors = baked ? static_cast<int>(divide_up(apart, turns.size)) : 0;
  set_pieces(arguments.pieces, row, each, 1, std::span(rest).first(rank));
  arguments.tasks = launcher.tasks(2 * elements_in(layout.extents()), arguments.pieces.count);
  const int step = baked ? static_cast<int>(row.in / units.bytes) : 0;
  const Variant variant(woven_kernel, launcher.target,
                        {static_cast<int>(units.bytes), step, static_cast<int>(planes.size)});
  launcher.launch(host_launch(variant, arguments.tasks), arguments);
}

void copy_on_host(Launcher& launcher, const Layout& layout, CopyKind kind) {
  // Less is not worth a kernel of its own.
  constexpr i64 least_vector_elements = 1024;
  constexpr i64 least_side = 4;

  const Units units(layout);
  const bool permuted = permutes(units, launcher.target);
  if (permuted || units.bytes > most_element_bytes || units.axes.empty()) {
    return copy_rows(launcher, layout, kind, permuted);
  }
  const std::span<const Extent> axes = units.axes;
  const Extent& fast = axes[0];
  if (kind != CopyKind::apart || fast.out != units.bytes || elements_in(axes) < least_vector_elements) {
    return copy_blocks(launcher, layout, kind);
  }
  const std::size_t second = fastest_input_axis(axes);
  const Extent& slow = axes[second];
  const bool transposes = second > 0 && std::abs(slow.in) == units.bytes;
  if (std::has_single_bit(static_cast<u64>(units.bytes))) {
    const i64 lanes = host::vector_bytes_of(launcher.target) / units.bytes;
    const i64 few = std::clamp<i64>(lanes / 2, least_side - 1, most_woven);
    if (transposes && second == 1 && fast.size <= few && slow.size >= lanes && slow.out == fast.size * units.bytes) {
      return copy_woven(launcher, layout, 1, 0);
    }
    // Each channel reads all their lines again.
    const bool has_channels = std::abs(fast.in) <= std::min<i64>(few, most_woven / 2) * units.bytes && slow.size <= few;
    if (fast.size >= lanes && (second == 0 || has_channels)) return copy_woven(launcher, layout, 0, second);
  }
  if (transposes && std::min(fast.size, slow.size) >= least_side) return SquaresPlan(launcher, layout, second).run();
  copy_blocks(launcher, layout, kind);
}

std::size_t inner_axes_on_host(const Layout& layout, const Target& target) {
  return permutes(Units(layout), target) ? Cells(layout, window_bytes(target)).inner.size() : 0;
}

}  // namespace

const FlipPlanner& host_flip() {
  static constexpr FlipPlanner planner{
      inner_axes_on_host, copy_on_host,
      [] { return std::vector{&rows_kernel, &squares_kernel, &woven_kernel, &blocks_kernel}; }};
  return planner;
}

}  // namespace rudajit::arrays
