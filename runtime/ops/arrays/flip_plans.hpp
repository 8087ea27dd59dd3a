// A flip as a strided copy of bytes, for each kind of device.
#pragma once

#include <cstdlib>

#include "runtime/ops/arrays/planning.hpp"

namespace rudajit::arrays {

/// Of the elements that move in one access.
inline constexpr int most_element_bytes = 16;

enum class CopyKind : std::uint8_t {
  apart,
  swap,    ///< two halves of one array change places
  within,  ///< one array, flipped along inner axes only
};

struct FlipPlanner {
  /// How many of the fastest axes a kernel has in hand at once, so that it can flip them where they lie.
  std::size_t (*inner_axes)(const Layout& layout, const Target& target);
  void (*copy)(Launcher& launcher, const Layout& layout, CopyKind kind);
  std::vector<const KernelTemplate*> (*templates)();
};

const FlipPlanner& host_flip();
const FlipPlanner& cuda_flip();

inline Ends ends_of(const Layout& layout, bool swaps) { return {layout.in, layout.out, swaps}; }

/// Whether the output steps by `bytes`, and the input too, either way.
inline bool is_dense_or_flipped(const Extent& extent, i64 bytes) {
  return extent.out == bytes && std::abs(extent.in) == bytes;
}

/// The fastest axes that fill at most `most_bytes` on both sides, and the row that such cells make.
struct Cells {
  Cells(const Layout& layout, i64 most_bytes);

  /// The low end of the first row's input, or its high end if it runs backwards.
  [[nodiscard]] u8* start(const Layout& layout) const { return layout.in - first_source + (row.in < 0 ? bytes : 0); }

  std::span<const Extent> inner;
  i64 bytes = 1;
  i64 first_source = 0;  ///< where in a cell its first byte comes from
  Extent row{};          ///< of size 1, if the next axis is not dense
  std::span<const Extent> outer;
};

/// The bytes that lie alike on both sides, which count as one element.
struct Units {
  explicit Units(const Layout& layout) : axes(layout.extents()) {
    if (axes.empty() || !axes[0].is_dense(1)) return;
    bytes = axes[0].size;
    axes = axes.subspan(1);
  }

  [[nodiscard]] bool has_reversed_rows() const { return !axes.empty() && is_dense_or_flipped(axes[0], bytes); }

  i64 bytes = 1;
  std::span<const Extent> axes;
};

/// The axis along which the input is fastest: 0, unless the copy transposes.
std::size_t fastest_input_axis(std::span<const Extent> axes);

/// Blocks of the first axis and of axis `second`, which may be past the last.
void set_blocks(BlocksArguments& arguments, std::span<const Extent> axes, std::size_t second, int columns, int rows);

}  // namespace rudajit::arrays
