// What the plans of flip, scan and run-length encoding share.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "common/arrays/arguments.hpp"
#include "rudajit/tensor.hpp"
#include "runtime/device/backend.hpp"
#include "runtime/manifest/entry.hpp"

namespace rudajit::arrays {

/// Output of this size would not stay in a CPU's caches beside its input.
inline constexpr i64 least_streamed_bytes = i64{16} << 20;

/// What the docs promise.
constexpr i64 most_scratch_bytes(i64 input_bytes) { return input_bytes / 100 + 1'000'000; }

/// Where a plan's launches go: to a device, or, for a manifest, into a list of variants.
class Launcher {
 public:
  using Plan = std::function<void(Launcher&)>;

  /// Runs a call's plan on its device.
  template <class Body>
  static void run(Device device, Stream stream, const Body& body) {
    const Plan plan = std::cref(body);
    Launcher launcher(device.backend(), device.backend().target(), stream, &plan);
    body(launcher);
  }

  Launcher(const Target& target, std::vector<Variant>& variants) : target(target), variants_(&variants) {}

  template <class Arguments>
  void launch(const Launch& launch, const Arguments& arguments) {
    send(launch, &arguments);
  }

  /// A call takes one of these three, once.
  u8* scratch(i64 bytes);
  /// For a CPU.
  Chain chain(i64 tiles, i64 total_bytes);
  /// For a GPU: launches what clears it. Null if there is one tile.
  u64* look_back(i64 tiles, int state_bytes);

  /// Of one block for each tile, behind look_back().
  [[nodiscard]] Launch tiles_launch(const Variant& variant, i64 tiles, int shared_bytes, const u64* chain) const;
  /// How many tasks a CPU makes of work that moves `bytes`.
  [[nodiscard]] i64 tasks(i64 bytes, i64 pieces) const;

  Target target;
  int processors = 1;
  i64 scratch_bytes = 0;

 private:
  Launcher(Backend& backend, const Target& target, Stream stream, const Plan* plan)
      : target(target), processors(backend.capacity().processors), backend_(&backend), stream_(stream), plan_(plan) {}

  void send(const Launch& launch, const void* arguments);

  Backend* backend_ = nullptr;
  Stream stream_;
  const Plan* plan_ = nullptr;  ///< until the first launch has shown which level of CPU serves
  bool replaced_ = false;       ///< by the plan for a lower level
  std::vector<Variant>* variants_ = nullptr;
  std::optional<Scratch> scratch_;
};

inline Launch host_launch(const Variant& variant, i64 tasks) {
  return {.variant = variant, .grid = {static_cast<u32>(tasks), 1, 1}};
}

inline Launch gpu_launch(const Variant& variant, i64 blocks, int shared_bytes = 0) {
  return {.variant = variant,
          .grid = {static_cast<u32>(blocks), 1, 1},
          .threads = block_threads,
          .shared_bytes = shared_bytes};
}

const KernelTemplate& clear_template();

Divisor divisor(i64 value);

/// An axis of a plan, before anything divides by it. Strides count bytes.
struct Extent {
  i64 size;
  i64 in;
  i64 out;

  /// Whether both sides step forwards by `bytes`.
  [[nodiscard]] bool is_dense(i64 bytes) const { return in == bytes && out == bytes; }
  /// The same elements from the other end, to which it moves the two pointers.
  [[nodiscard]] Extent reversed(u8*& from, u8*& to) const {
    from += (size - 1) * in;
    to += (size - 1) * out;
    return {size, -in, -out};
  }
  [[nodiscard]] Axis axis() const { return {divisor(size), in, out}; }
};

/// Axes in the order of the output's memory, fastest first. None has size 1, and none runs backwards in the output.
class Layout {
 public:
  Layout(void* in, void* out) : in(static_cast<u8*>(in)), out(static_cast<u8*>(out)) {}

  void add(Extent extent);
  /// Joins the neighbours that make one axis on both sides.
  void merge();

  [[nodiscard]] std::span<const Extent> extents() const { return {extents_, rank_}; }

  u8* in;
  u8* out;

 private:
  std::size_t rank_ = 0;
  Extent extents_[max_axes];
};

i64 elements_in(std::span<const Extent> extents);

/// Sets the axes to `first`, unless its size is 1, and then `rest`. It leaves at least one.
template <int Capacity>
void set_axes(Axes<Capacity>& axes, const Extent& first, std::span<const Extent> rest) {
  axes.rank = 0;
  if (first.size > 1 || rest.empty()) axes.axis[axes.rank++] = first.axis();
  for (const Extent& extent : rest) axes.axis[axes.rank++] = extent.axis();
}

/// Cuts `along` into pieces of `each` steps, for every index of `rest`. A piece's size is its steps times `scale`.
void set_pieces(Pieces& pieces, const Extent& along, i64 each, i64 scale, std::span<const Extent> rest);

/// The greatest power of two, up to `most`, that divides all of them.
template <class... Numbers>
int common_alignment(int most, Numbers... numbers) {
  const u64 bits = (static_cast<u64>(most) | ... | static_cast<u64>(numbers));
  return static_cast<int>(bits & -bits);
}

inline u64 address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// Checks x, and an output of its shape and type.
void check_alike(const TensorView& x, std::string_view name, const TensorView& out, Device device, int min_rank);
/// Whether the two are one array. Their shapes are the same.
bool is_same_view(const TensorView& a, const TensorView& b);
/// From 0 to rank - 1.
int axis_number(std::string_view name, i64 axis, int rank);

/// Its value is a DType.
Parameter element_parameter();
std::span<const DType> all_dtypes();
/// The same type without a sign; others as they are.
DType without_sign(DType type);

/// A contiguous array of a manifest's shape that no plan reads. Each `place` has addresses of its own.
TensorView imagined(ManifestEntry& entry, std::span<const std::int64_t> shape, DType dtype, int place);

}  // namespace rudajit::arrays
