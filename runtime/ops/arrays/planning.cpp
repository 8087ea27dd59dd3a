#include "runtime/ops/arrays/planning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "rudajit/error.hpp"
#include "runtime/best_target.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit::arrays {
namespace {

/// Two lines, since CPUs fetch them in pairs.
constexpr i64 apart_bytes = 128;

/// In the order of DType.
constexpr std::array<std::string_view, 18> element_names{
    "float32",    "float16", "bfloat16", "float64", "complex32",     "complex64",
    "complex128", "boolean", "int8",     "int16",   "int32",         "int64",
    "uint8",      "uint16",  "uint32",   "uint64",  "float8_e4m3fn", "float8_e5m2"};

u8* imagined_address(int place) {
  return reinterpret_cast<u8*>(std::uintptr_t(place + 1) << 56);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

void Launcher::send(const Launch& launch, const void* arguments) {
  if (backend_ == nullptr) return variants_->push_back(launch.variant);
  if (const Plan* plan = std::exchange(plan_, nullptr); plan != nullptr && !target.is_cuda()) {
    const auto first_variant = [plan](const Target& other) {
      std::vector<Variant> variants;
      Launcher lister(other, variants);
      (*plan)(lister);
      return variants.front();
    };
    if (const CpuLevel level = best_level(launch.variant, first_variant); level != target.cpu) {
      replaced_ = true;
      scratch_.reset();
      Launcher lower(*backend_, {.cpu = level}, stream_, nullptr);
      (*plan)(lower);
    }
  }
  if (!replaced_) backend_->launch(launch, arguments, stream_);
}

u8* Launcher::scratch(i64 bytes) {
  scratch_bytes = bytes;
  return backend_ == nullptr ? imagined_address(8) : scratch_.emplace(*backend_, bytes, stream_).data();
}

Chain Launcher::chain(i64 tiles, i64 total_bytes) {
  const i64 flags_end = apart_bytes + round_up(tiles, apart_bytes);
  u8* memory = scratch(flags_end + tiles * total_bytes);
  if (backend_ != nullptr) std::memset(memory, 0, flags_end);
  return {.tiles = tiles,
          .tickets = reinterpret_cast<i64*>(memory),
          .published = memory + apart_bytes,
          .totals = memory + flags_end,
          .total_bytes = total_bytes};
}

u64* Launcher::look_back(i64 tiles, int state_bytes) {
  // A manifest's shape is to serve longer inputs too.
  if (tiles == 1 && backend_ != nullptr) return nullptr;
  const i64 count = ticket_words + tiles * divide_up(state_bytes, 4);
  const ClearArguments arguments{.words = reinterpret_cast<u64*>(scratch(count * i64{sizeof(u64)})), .count = count};
  launch(gpu_launch({clear_template(), target, {}}, divide_up(count, block_threads)), arguments);
  return arguments.words;
}

Launch Launcher::tiles_launch(const Variant& variant, i64 tiles, int shared_bytes, const u64* chain) const {
  Launch launch = gpu_launch(variant, tiles, shared_bytes);
  launch.overlaps = chain != nullptr;
  return launch;
}

i64 Launcher::tasks(i64 bytes, i64 pieces) const {
  // A task is worth more than waking a thread, and there are enough of them for a slow core to take fewer.
  constexpr i64 least_task_bytes = 96 << 10;
  constexpr i64 tasks_per_thread = 8;
  const i64 count = std::clamp<i64>(std::min(bytes / least_task_bytes, processors * tasks_per_thread), 1, pieces);
  return count > processors ? count / processors * processors : count;
}

const KernelTemplate& clear_template() {
  static constexpr KernelTemplate kernel{.name = "look_back_clear",
                                         .header = "cuda/arrays/look_back.cuh",
                                         .symbol = "rudajit::cuda::Clear",
                                         .cuda = true,
                                         .parameters = {},
                                         .summary = "Zeroes the scratch of a scan or a run-length encoding"};
  return kernel;
}

Divisor divisor(i64 value) {
  const auto whole = static_cast<u64>(value);
  const int shift = std::bit_width(whole - 1);
  const u64 excess = (u64{1} << shift) - whole;
  return {value, excess == 0 ? 0 : static_cast<u64>((static_cast<__uint128_t>(excess) << 64) / whole), shift};
}

void Layout::add(Extent extent) {
  if (extent.size == 1) return;
  if (extent.out < 0) extent = extent.reversed(in, out);
  std::size_t place = rank_++;
  for (; place > 0 && extents_[place - 1].out > extent.out; --place) extents_[place] = extents_[place - 1];
  extents_[place] = extent;
}

void Layout::merge() {
  if (rank_ == 0) return;
  std::size_t last = 0;
  for (const Extent& next : extents().subspan(1)) {
    Extent& inner = extents_[last];
    if (next.in == inner.in * inner.size && next.out == inner.out * inner.size) {
      inner.size *= next.size;
    } else {
      extents_[++last] = next;
    }
  }
  rank_ = last + 1;
}

i64 elements_in(std::span<const Extent> extents) {
  i64 count = 1;
  for (const Extent& extent : extents) count *= extent.size;
  return count;
}

void set_pieces(Pieces& pieces, const Extent& along, i64 each, i64 scale, std::span<const Extent> rest) {
  each = std::min(each, along.size);
  const i64 parts = each == along.size ? 1 : divide_up(along.size, each);
  pieces.count = parts * elements_in(rest);
  pieces.size = each * scale;
  pieces.last_size = (along.size - (parts - 1) * each) * scale;
  set_axes(pieces.axes, {parts, along.in * each, along.out * each}, rest);
}

void check_alike(const TensorView& x, std::string_view name, const TensorView& out, Device device, int min_rank) {
  check_input("x", x, device, min_rank);
  check_output(name, out, device, min_rank);
  check_shape(name, out, shape_of(x));
  if (out.dtype != x.dtype) check_type(name, out, {x.dtype});
}

bool is_same_view(const TensorView& a, const TensorView& b) {
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.data == b.data;
}

int axis_number(std::string_view name, i64 axis, int rank) {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  if (rank == 0) throw ArgumentError(fmt::format("{}: got {}, but x has no axes", name, axis));
  throw ArgumentError(fmt::format("{}: got {}, but x has the axes {} to {}", name, axis, -rank, rank - 1));
}

Parameter element_parameter() {
  return {
      .name = "dtype", .kind = Parameter::Kind::type, .choices = element_names, .scope = "rudajit::arrays::elements"};
}

std::span<const DType> all_dtypes() {
  static constexpr auto types = [] {
    std::array<DType, element_names.size()> all{};
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
    return all;
  }();
  return types;
}

DType without_sign(DType type) {
  if (type < DType::int8 || type > DType::int64) return type;
  return static_cast<DType>(static_cast<int>(type) + static_cast<int>(DType::uint8) - static_cast<int>(DType::int8));
}

TensorView imagined(ManifestEntry& entry, std::span<const std::int64_t> shape, DType dtype, int place) {
  double elements = 1;
  for (const std::int64_t size : shape) elements *= static_cast<double>(std::max<i64>(size, 1));
  if (elements > 0x1p40) entry.refuse("shape", "has more than 2^40 elements");
  return {imagined_address(place), dtype, shape};
}

}  // namespace rudajit::arrays
