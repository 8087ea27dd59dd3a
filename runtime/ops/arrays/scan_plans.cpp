// A scan's launches on a CPU.
#include "runtime/ops/arrays/scan_plans.hpp"

#include <algorithm>

#include "runtime/ops/arrays/flip_plans.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::arrays {
namespace {

const std::array host_parameters{element_parameter(),
                                 scan_op_parameter,
                                 integer_parameter("columns", 1, 0, 256),
                                 boolean_parameter("contiguous", true),
                                 boolean_parameter("vectors", true),
                                 boolean_parameter("exclusive")};
const KernelTemplate host_kernel{.name = "scan",
                                 .header = "host/arrays/scan.hpp",
                                 .symbol = "rudajit::host::Scan",
                                 .parameters = host_parameters,
                                 .summary = "running results along any axis"};

/// Then a scan would touch a line of memory for each element on one side, so it is quicker to copy first.
bool is_transposed(const Layout& all, i64 element_bytes) {
  constexpr i64 least_elements = 4096;
  const std::span<const Extent> axes = all.extents();
  if (elements_in(axes) < least_elements || axes[0].out != element_bytes) return false;
  const std::size_t fastest = fastest_input_axis(axes);
  return fastest > 0 && std::abs(axes[fastest].in) == element_bytes;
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

  /// `to_output` is a copy that must come first, or null.
  void run(const Layout* to_output = nullptr) {
    Extent run = problem_.along;
    i64 columns = 1;
    if (goes_across(problem_)) {
      run = rest_[0];
      rest_ = rest_.subspan(1);
      const bool fits = run.size <= (problem_.costly ? 1 : most_step_packs * lanes_) && run.is_dense(element_bytes_);
      columns = fits && problem_.along.is_dense(run.size * element_bytes_) ? run.size : 0;
      if (columns > 0) run.size *= problem_.along.size;
      lanes_ = std::max<i64>(lanes_, power_of_two_from(static_cast<int>(columns)));
    }
    const bool contiguous = run.is_dense(element_bytes_);
    arguments_.element = {run.in, run.out};
    const i64 pack_span = lanes_ * std::abs(run.in);
    arguments_.ahead = divide_up(prefetch_bytes, std::max<i64>(pack_span, 1)) * lanes_ * run.in;
    arguments_.fetched_bytes = static_cast<int>(std::abs(run.in) <= 64 ? pack_span : 0);
    i64 stretch = columns == 0 ? cut_across(run) : cut_along(run, columns, contiguous);
    for (const Extent& extent : rest_) stretch *= extent.out == stretch ? extent.size : 1;

    // In place, the output's lines have just been read.
    arguments_.streams =
        bytes_ >= least_streamed_bytes && stretch >= piece_bytes / 2 && arguments_.in != arguments_.out;
    if (arguments_.chain.tiles == 0) arguments_.tasks = launcher_.tasks(work(), arguments_.pieces.count);
    const Variant variant(host_kernel, launcher_.target,
                          {static_cast<int>(problem_.dtype), problem_.op, static_cast<int>(columns), contiguous,
                           !problem_.costly, problem_.start.exclusive});
    if (to_output != nullptr) {
      // With no tasks, so that a kernel that cannot be had leaves the output as it was.
      launcher_.launch(host_launch(variant, 0), arguments_);
      host_flip().copy(launcher_, *to_output, CopyKind::apart);
    }
    launcher_.launch(host_launch(variant, arguments_.tasks), arguments_);
  }

 private:
  static constexpr i64 prefetch_bytes = 8192;
  /// The sums of a step this narrow stay in registers.
  static constexpr i64 most_step_packs = 4;
  /// So many lines keep any number of threads busy by themselves.
  static constexpr i64 many_lines = 256;

  [[nodiscard]] i64 pack_bytes() const { return lanes_ * value_bytes_; }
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
      chain(pack_bytes());
    } else {
      set_pieces(arguments_.pieces, run, run.size, 1, rest_);
    }
    return run.size * element_bytes_;
  }

  i64 cut_across(const Extent& run) {
    const Extent& along = problem_.along;
    const i64 step_bytes = divide_up(run.size, lanes_) * pack_bytes();
    const i64 run_bytes = run.size * element_bytes_;
    const i64 lines = elements_in(rest_);
    // Each tile leaves a total, and has enough steps to pay for it.
    constexpr i64 least_tile_steps = 32;
    const i64 most_tiles = std::max<i64>(1, most_scratch_bytes(bytes_) / 10 * 9 / (step_bytes + 1) / lines);
    const i64 tile_steps = std::max({tile_bytes() / run_bytes, least_tile_steps, divide_up(along.size, most_tiles)});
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
    if (std::abs(along.in) != strip * std::abs(run.in) && along.size > 1)
      arguments_.ahead = along.in * divide_up(prefetch_bytes, strip_bytes);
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
  std::span<const Extent> rest_;
  i64 bytes_;
  HostScanArguments arguments_;
};

}  // namespace

void scan_on_host(Launcher& launcher, const ScanProblem& problem) {
  const i64 bytes = size_of(problem.dtype);
  Layout all = problem.lines;
  all.add(problem.along);
  if (!is_transposed(all, bytes)) return HostPlan(launcher, problem).run();

  all.add({bytes, 1, 1});
  all.merge();
  ScanProblem in_place = problem;
  in_place.along.in = problem.along.out;
  in_place.lines = {problem.lines.out, problem.lines.out};
  for (const Extent& extent : problem.lines.extents()) in_place.lines.add({extent.size, extent.out, extent.out});
  in_place.lines.merge();
  HostPlan(launcher, in_place).run(&all);
}

const KernelTemplate& host_scan_template() { return host_kernel; }

}  // namespace rudajit::arrays
