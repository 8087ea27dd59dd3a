#include "runtime/ops/arrays/scan_plans.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::arrays {
namespace {

constexpr std::array<std::string_view, built_in_ops> op_types{"sum", "product", "minimum", "maximum"};
constexpr std::array<std::string_view, 2> op_variables{"a", "b"};
constexpr Parameter op_parameter{.name = "op",
                                 .kind = Parameter::Kind::expression,
                                 .choices = op_types,
                                 .scope = "rudajit::expression::scans",
                                 .variables = op_variables};

const std::array host_parameters{element_parameter(),
                                 op_parameter,
                                 integer_parameter("columns", 1, 0, 64),
                                 boolean_parameter("contiguous", true),
                                 boolean_parameter("vectors", true),
                                 boolean_parameter("exclusive")};
const KernelTemplate host_kernel{.name = "scan",
                                 .header = "host/arrays/scan.hpp",
                                 .symbol = "rudajit::host::Scan",
                                 .parameters = host_parameters,
                                 .summary = "running results along any axis"};

const std::array rows_parameters{element_parameter(), op_parameter, integer_parameter("chunks", 8, 1, 16),
                                 boolean_parameter("dense", true), boolean_parameter("many_rows")};
const KernelTemplate rows_kernel{.name = "scan_rows",
                                 .header = "cuda/arrays/scan_rows.cuh",
                                 .symbol = "rudajit::cuda::ScanRows",
                                 .cuda = true,
                                 .parameters = rows_parameters,
                                 .summary = "Running results along the fastest axis, in one pass"};

const std::array columns_parameters{element_parameter(), op_parameter, integer_parameter("width", 4, 1, 8)};
const KernelTemplate columns_kernel{.name = "scan_columns",
                                    .header = "cuda/arrays/scan_columns.cuh",
                                    .symbol = "rudajit::cuda::ScanColumns",
                                    .cuda = true,
                                    .parameters = columns_parameters,
                                    .summary = "Running results along a slower axis"};

/// Whether neighbours in memory belong to different lines.
bool goes_across(const ScanProblem& problem) {
  const auto step = [](const Extent& extent) { return std::abs(extent.in) + std::abs(extent.out); };
  const std::span<const Extent> lines = problem.lines.extents();
  return !lines.empty() && (problem.along.size == 1 || step(lines[0]) < step(problem.along));
}

/// The threads decide how pieces are shared out, and nothing that changes the order of a line's operations.
class HostPlan {
 public:
  HostPlan(Launcher& launcher, const ScanProblem& problem)
      : launcher_(launcher),
        problem_(problem),
        element_bytes_(size_of(problem.dtype)),
        value_bytes_(size_of(computed_as(problem.dtype))),
        lanes_(problem.costly ? 1 : scan_lanes(host::vector_bytes_of(launcher.target), element_bytes_, value_bytes_)),
        pack_bytes_(lanes_ * value_bytes_),
        rest_(problem.lines.extents()),
        bytes_(problem.along.size * elements_in(rest_) * element_bytes_) {
    arguments_.in = problem.lines.in;
    arguments_.out = problem.lines.out;
    arguments_.start = problem.start;
    arguments_.row_elements = 0;
    arguments_.width = 0;
    arguments_.steps = problem.along.size;
    arguments_.step = {problem.along.in, problem.along.out};
    arguments_.chain.tiles = 0;
  }

  void run() {
    Extent run = problem_.along;
    i64 columns = 1;
    if (goes_across(problem_)) {
      run = rest_[0];
      rest_ = rest_.subspan(1);
      const bool fits = run.size <= lanes_ && run.is_dense(element_bytes_);
      columns = fits && problem_.along.is_dense(run.size * element_bytes_) ? run.size : 0;
      if (columns > 0) run.size *= problem_.along.size;
    }
    const bool contiguous = run.is_dense(element_bytes_);
    arguments_.element = {run.in, run.out};
    arguments_.ahead = contiguous ? prefetch_bytes : 4 * lanes_ * run.in;
    i64 stretch = columns == 0 ? cut_across(run) : cut_along(run, columns, contiguous);
    for (const Extent& extent : rest_) stretch *= extent.out == stretch ? extent.size : 1;

    // In place, the output's lines have just been read.
    arguments_.streams =
        bytes_ >= least_streamed_bytes && stretch >= piece_bytes / 2 && arguments_.in != arguments_.out;
    if (arguments_.chain.tiles == 0) arguments_.tasks = launcher_.tasks(work(), arguments_.pieces.count);
    const Variant variant(host_kernel, launcher_.target,
                          {static_cast<int>(problem_.dtype), problem_.op, static_cast<int>(columns), contiguous,
                           !problem_.costly, problem_.start.exclusive});
    launcher_.launch(host_launch(variant, arguments_.tasks), arguments_);
  }

 private:
  static constexpr i64 prefetch_bytes = 8192;
  /// So many lines keep any number of threads busy by themselves.
  static constexpr i64 many_lines = 256;

  [[nodiscard]] i64 work() const { return problem_.costly ? 16 * bytes_ : bytes_; }

  /// Reading stalls where a tile starts, so they are longer in a long array. A core's own cache holds two.
  [[nodiscard]] i64 tile_bytes() const { return bytes_ < (64 << 20) ? 64 << 10 : 128 << 10; }

  /// Each of these returns the bytes that a piece writes with no gap.
  i64 cut_along(Extent run, i64 columns, bool contiguous) {
    const i64 tile_packs = tile_bytes() / (lanes_ * element_bytes_);
    if (contiguous && 2 * run.size <= lanes_ && !rest_.empty() && rest_[0].is_dense(run.size * element_bytes_)) {
      arguments_.row_elements = static_cast<int>(run.size);
      const i64 each = lanes_ / run.size * run.size * tile_packs;
      run.size *= rest_[0].size;
      rest_ = rest_.subspan(1);
      set_pieces(arguments_.pieces, run, each, 1, rest_);
    } else if (const i64 each = lanes_ / columns * columns * tile_packs;
               run.size > each && elements_in(rest_) < many_lines) {
      set_pieces(arguments_.pieces, run, each, 1, rest_);
      chain(pack_bytes_);
    } else {
      set_pieces(arguments_.pieces, run, run.size, 1, rest_);
    }
    return run.size * element_bytes_;
  }

  i64 cut_across(const Extent& run) {
    const Extent& along = problem_.along;
    const i64 step_bytes = divide_up(run.size, lanes_) * pack_bytes_;
    const i64 run_bytes = run.size * element_bytes_;
    const i64 lines = elements_in(rest_);
    // A tile's total is under a hundredth of its input.
    const i64 tile_steps = std::max(tile_bytes() / run_bytes, 128 * step_bytes / run_bytes);
    i64 strip = run.size;
    if (step_bytes <= most_chained_step_bytes && along.size > tile_steps && lines < many_lines) {
      arguments_.width = run.size;
      set_pieces(arguments_.pieces, along, tile_steps, 1, rest_);
      chain(step_bytes);
    } else {
      const i64 threads = std::min<i64>(launcher_.processors, launcher_.tasks(work(), run_bytes / 512 + 1));
      const i64 strips = round_up(divide_up(step_bytes, most_strip_bytes), divide_up(threads, lines));
      strip = std::min(run.size, round_up(divide_up(run.size, strips), lanes_));
      set_pieces(arguments_.pieces, run, strip, 1, rest_);
    }
    const i64 strip_bytes = strip * element_bytes_;
    if (along.in != strip_bytes && along.size > 1) arguments_.ahead = along.in * divide_up(prefetch_bytes, strip_bytes);
    return along.out == strip_bytes ? strip_bytes * along.size : strip_bytes;
  }

  void chain(i64 total_bytes) {
    const i64 tiles = arguments_.pieces.count;
    arguments_.tiles_a_line = arguments_.pieces.axes.axis[0].size.value;
    arguments_.tasks = std::min<i64>(launcher_.processors, launcher_.tasks(work(), tiles));
    arguments_.chain = launcher_.chain(tiles, total_bytes);
  }

  Launcher& launcher_;
  const ScanProblem& problem_;
  i64 element_bytes_;
  i64 value_bytes_;
  i64 lanes_;
  i64 pack_bytes_;
  std::span<const Extent> rest_;
  i64 bytes_;
  HostScanArguments arguments_;
};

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

const Parameter& scan_op_parameter() { return op_parameter; }

void scan_on_host(Launcher& launcher, const ScanProblem& problem) { HostPlan(launcher, problem).run(); }

void scan_on_gpu(Launcher& launcher, const ScanProblem& problem) {
  (goes_across(problem) && problem.along.size > 1 ? scan_columns : scan_rows)(launcher, problem);
}

std::vector<const KernelTemplate*> scan_templates() {
  return {&host_kernel, &rows_kernel, &columns_kernel, &clear_template()};
}

}  // namespace rudajit::arrays
