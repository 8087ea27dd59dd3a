// Checks a flip, makes a strided copy of it, and cuts one in place into swaps.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "rudajit/arrays.hpp"
#include "rudajit/error.hpp"
#include "runtime/ops/arrays/flip_plans.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit {
namespace arrays {
namespace {

/// A bit for each.
template <class Integer>
u64 flipped_axes(std::span<const Integer> axes, int rank) {
  u64 bits = 0;
  for (const Integer axis : axes) {
    const int number = axis_number("axes", axis, rank);
    if ((bits >> number & 1) != 0) throw ArgumentError(fmt::format("axes: axis {} is there twice", number));
    bits |= u64{1} << number;
  }
  return bits;
}

Layout layout_of(const TensorView& x, u64 flipped, const TensorView& out) {
  const i64 bytes = size_of(x.dtype);
  Layout layout(x.data, out.data);
  layout.add({bytes, 1, 1});
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    Extent extent{x.shape[axis], x.strides[axis] * bytes, out.strides[axis] * bytes};
    if ((flipped >> axis & 1) != 0) {
      layout.in += (extent.size - 1) * extent.in;
      extent.in = -extent.in;
    }
    layout.add(extent);
  }
  layout.merge();
  return layout;
}

/// Whether both sides are the same memory, each axis running one way or the other.
bool is_in_place(const Layout& layout) {
  u64 lowest = address(layout.in);
  for (const Extent& extent : layout.extents()) {
    if (std::abs(extent.in) != extent.out) return false;
    if (extent.in < 0) lowest -= (extent.size - 1) * extent.out;
  }
  return lowest == address(layout.out);
}

Layout slice_of(const Layout& whole, const Extent& cut, i64 first, i64 size) {
  Layout slice(whole.in + first * cut.in, whole.out + first * cut.out);
  for (const Extent& extent : whole.extents()) slice.add(&extent == &cut ? Extent{size, cut.in, cut.out} : extent);
  return slice;
}

/// The halves of the slowest flipped axis change places. What stays in its middle is a smaller flip in place.
void flip_in_place(Launcher& launcher, const FlipPlanner& planner, const Layout& layout) {
  const std::span<const Extent> extents = layout.extents();
  const auto slowest = std::find_if(extents.rbegin(), extents.rend(), [](const Extent& axis) { return axis.in < 0; });
  if (slowest == extents.rend()) return;
  if (std::cmp_less_equal(extents.rend() - slowest, planner.inner_axes(layout, launcher.target))) {
    return planner.copy(launcher, layout, CopyKind::within);
  }
  const i64 half = slowest->size / 2;
  planner.copy(launcher, slice_of(layout, *slowest, 0, half), CopyKind::swap);
  if (slowest->size % 2 == 1) flip_in_place(launcher, planner, slice_of(layout, *slowest, half, 1));
}

void run_flip(Launcher& launcher, const TensorView& x, u64 flipped, const TensorView& out) {
  if (is_empty(x)) return;
  const FlipPlanner& planner = launcher.target.is_cuda() ? cuda_flip() : host_flip();
  const Layout layout = layout_of(x, flipped, out);
  if (is_in_place(layout)) return flip_in_place(launcher, planner, layout);
  check_apart("x", x, out);
  planner.copy(launcher, layout, CopyKind::apart);
}

std::vector<const KernelTemplate*> flip_templates() {
  std::vector<const KernelTemplate*> all = host_flip().templates();
  std::ranges::copy(cuda_flip().templates(), std::back_inserter(all));
  return all;
}

void add_flip_variants(ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
  const std::vector<std::int64_t> shape = entry.shape();
  const std::vector<std::int64_t> axes = entry.integers("axes");
  const DType dtype = entry.dtype(all_dtypes());
  const TensorView x = imagined(entry, shape, dtype, 0);
  const u64 flipped = entry.at("axes", [&] { return flipped_axes(std::span(axes), x.rank); });
  Launcher launcher(target, variants);
  run_flip(launcher, x, flipped, x);
  run_flip(launcher, x, flipped, imagined(entry, shape, dtype, 1));
}

const RegisteredOperation registered({.name = "flip",
                                      .templates = flip_templates,
                                      .keys = {"shape", "axes", "dtype"},
                                      .add_entry_variants = add_flip_variants});

}  // namespace

Cells::Cells(const Layout& layout, i64 most_bytes) : outer(layout.extents()) {
  std::size_t count = 0;
  const auto next_is_dense = [&] { return count < outer.size() && is_dense_or_flipped(outer[count], bytes); };
  for (; next_is_dense() && bytes * outer[count].size <= most_bytes; bytes *= outer[count++].size) {
    if (outer[count].in < 0) first_source += (outer[count].size - 1) * bytes;
  }
  inner = outer.first(count);
  row = next_is_dense() ? outer[count++] : Extent{1, bytes, bytes};
  outer = outer.subspan(count);
}

std::size_t fastest_input_axis(std::span<const Extent> axes) {
  const auto step = [](const Extent& extent) { return static_cast<u64>(std::abs(extent.in)) - 1; };  // 0 comes last
  return axes[0].in == 0 ? 0 : std::ranges::min_element(axes, {}, step) - axes.begin();
}

void set_blocks(BlocksArguments& arguments, std::span<const Extent> axes, std::size_t second, int columns, int rows) {
  const std::array inner{axes[0], second < axes.size() ? axes[second] : Extent{1, 0, 0}};
  const std::array sizes{columns, rows};
  arguments.blocks = 1;
  arguments.outer.rank = 0;
  const auto add = [&](const Extent& extent) {
    arguments.blocks *= extent.size;
    arguments.outer.axis[arguments.outer.rank++] = extent.axis();
  };
  for (int i = 0; i < 2; ++i) {
    arguments.block[i] = sizes[i];
    arguments.inner[i] = inner[i].axis();
    add({divide_up(inner[i].size, sizes[i]), inner[i].in * sizes[i], inner[i].out * sizes[i]});
  }
  for (std::size_t i = 1; i < axes.size(); ++i) {
    if (i != second) add(axes[i]);
  }
}

}  // namespace arrays

void flip(Device device, const TensorView& x, std::span<const int> axes, const TensorView& out,
          const FlipOptions& options) {
  arrays::check_alike(x, "out", out, device, 0);
  const u64 flipped = arrays::flipped_axes(axes, x.rank);
  arrays::Launcher::run(device, options.stream,
                        [&](arrays::Launcher& launcher) { arrays::run_flip(launcher, x, flipped, out); });
}

}  // namespace rudajit
