// A scan's launches on a GPU.
#include <algorithm>
#include <bit>
#include <numeric>

#include "runtime/ops/arrays/scan_plans.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::arrays {
namespace {

const std::array rows_parameters{element_parameter(), scan_op_parameter, integer_parameter("chunks", 8, 1, 16),
                                 boolean_parameter("dense", true), boolean_parameter("many_rows")};
const KernelTemplate rows_kernel{.name = "scan_rows",
                                 .header = "cuda/arrays/scan_rows.cuh",
                                 .symbol = "rudajit::cuda::ScanRows",
                                 .cuda = true,
                                 .parameters = rows_parameters,
                                 .summary = "Running results along the fastest axis, in one pass"};

const std::array columns_parameters{element_parameter(), scan_op_parameter, integer_parameter("width", 4, 1, 8)};
const KernelTemplate columns_kernel{.name = "scan_columns",
                                    .header = "cuda/arrays/scan_columns.cuh",
                                    .symbol = "rudajit::cuda::ScanColumns",
                                    .cuda = true,
                                    .parameters = columns_parameters,
                                    .summary = "Running results along a slower axis"};

constexpr int word_bytes = 16;

void scan_rows(Launcher& launcher, const ScanProblem& problem) {
  const int element_bytes = size_of(problem.dtype);
  const int value_bytes = size_of(computed_as(problem.dtype));
  const std::span<const Extent> rows = problem.lines.extents();
  const i64 length = problem.along.size;
  const bool dense = problem.along.is_dense(element_bytes) &&
                     (rows.empty() || (rows.size() == 1 && rows[0].is_dense(length * element_bytes))) &&
                     common_alignment(word_bytes, address(problem.lines.in), address(problem.lines.out)) == word_bytes;
  // As many as the registers hold; fewer where an element is much code.
  const bool heavy =
      problem.costly || value_bytes > 8 || value_bytes > 2 * element_bytes || problem.dtype == DType::boolean;
  const int chunks = heavy ? 4 : dense || value_bytes > 4 ? 8 : 16;
  const int packet = dense ? word_bytes / element_bytes : 1;
  const int capacity = block_threads * chunks * packet;

  ScanRowsArguments arguments;
  arguments.in = problem.lines.in;
  arguments.out = problem.lines.out;
  arguments.start = problem.start;
  arguments.elements = length * elements_in(rows);
  arguments.period = divisor(std::min<i64>(length, longest_period));
  arguments.along = problem.along.axis();
  set_axes(arguments.rows, {1, 0, 0}, rows);

  // Tiles of whole rows need no look-back. They are worth it if they are nearly full.
  const i64 group = std::lcm(length, packet);
  const i64 of_whole_rows = capacity / group * group;
  const bool whole_rows = !rows.empty() && 4 * of_whole_rows >= 3 * i64{capacity};
  arguments.tile_elements = whole_rows ? static_cast<int>(of_whole_rows) : capacity;
  const i64 tiles = divide_up(arguments.elements, arguments.tile_elements);
  arguments.chain = whole_rows ? nullptr : launcher.look_back(tiles, value_bytes);
  const Variant variant(rows_kernel, launcher.target,
                        {static_cast<int>(problem.dtype), problem.op, chunks, dense, !dense || !rows.empty()});
  launcher.launch(launcher.tiles_launch(variant, tiles, scan_rows_shared_bytes, arguments.chain), arguments);
}

/// The neighbouring columns that a thread moves as one word.
int column_width(const ScanProblem& problem) {
  const int most_columns = problem.dtype == DType::boolean ? 4 : 8;  // more truths would not stay in registers
  const int element_bytes = size_of(problem.dtype);
  const std::span<const Extent> lines = problem.lines.extents();
  if (problem.costly || !lines[0].is_dense(element_bytes)) return 1;
  int bytes =
      common_alignment(std::min(word_bytes, most_columns * element_bytes), lines[0].size * element_bytes,
                       address(problem.lines.in), address(problem.lines.out), problem.along.in, problem.along.out);
  for (const Extent& extent : lines.subspan(1)) bytes = common_alignment(bytes, extent.in, extent.out);
  return bytes / element_bytes;
}

void scan_columns(Launcher& launcher, const ScanProblem& problem) {
  constexpr i64 line_bytes = 128;
  const std::span<const Extent> lines = problem.lines.extents();
  const i64 length = problem.along.size;
  const int width = column_width(problem);
  const int sums_bytes = width * size_of(computed_as(problem.dtype));

  ScanColumnsArguments arguments;
  arguments.in = problem.lines.in;
  arguments.out = problem.lines.out;
  arguments.start = problem.start;
  arguments.along = problem.along.axis();
  arguments.columns = elements_in(lines) / width;
  set_axes(arguments.across, {lines[0].size / width, lines[0].in * width, lines[0].out * width}, lines.subspan(1));

  // A strip is a line of memory wide, or wider where the axis is short or the strips are plenty.
  const auto ceil = [](i64 value) { return static_cast<i64>(std::bit_ceil(static_cast<u64>(value))); };
  const i64 strip = std::min({std::max({line_bytes / (i64{width} * size_of(problem.dtype)),
                                        block_threads / ceil(divide_up(length, column_steps)),
                                        ceil(arguments.columns / (16 * i64{launcher.processors}))}),
                              ceil(arguments.columns), i64{block_threads}});
  arguments.width_shift = std::countr_zero(static_cast<u64>(strip));
  const i64 strips = divide_up(arguments.columns, strip);

  // Segments cost a second read of the input.
  const i64 tile_steps = block_threads / strip * column_steps;
  const i64 tiles = divide_up(length, tile_steps);
  const bool segmented = 2 * strips < launcher.processors && tiles > 3;
  arguments.segment_steps = tile_steps * (segmented ? divide_up(tiles, 2 * i64{launcher.processors} / strips) : tiles);
  const auto segments = static_cast<u32>(divide_up(length, arguments.segment_steps));

  Launch launch = gpu_launch({columns_kernel, launcher.target, {static_cast<int>(problem.dtype), problem.op, width}},
                             strips, 2 * block_threads * sums_bytes);
  arguments.totals = nullptr;
  if (segments > 1) {
    arguments.totals = launcher.scratch(segments * arguments.columns * sums_bytes);
    arguments.totals_only = true;
    launch.grid[1] = segments - 1;
    launcher.launch(launch, arguments);
  }
  arguments.totals_only = false;
  launch.grid[1] = segments;
  launcher.launch(launch, arguments);
}

}  // namespace

void scan_on_gpu(Launcher& launcher, const ScanProblem& problem) {
  (goes_across(problem) && problem.along.size > 1 ? scan_columns : scan_rows)(launcher, problem);
}

std::vector<const KernelTemplate*> cuda_scan_templates() { return {&rows_kernel, &columns_kernel, &clear_template()}; }

}  // namespace rudajit::arrays
