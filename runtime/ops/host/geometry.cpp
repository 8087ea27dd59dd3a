#include "runtime/ops/host/geometry.hpp"

#include <algorithm>

#include "runtime/format_layout.hpp"

namespace rudajit::host {
namespace {

// A task is worth more than handing it out, and there are enough of them for a slow core to take fewer.
constexpr i64 least_task_bytes = 64 << 10;
constexpr i64 tasks_per_thread = 8;
// Results above both of these would not stay in the last cache for whoever reads them next.
constexpr i64 most_cached_bytes = 16 << 20;
constexpr i64 most_cached_bytes_per_thread = 2 << 20;
// Bundles cost a matmul a few per cent, so only the shape of a vocabulary's table gets them.
constexpr i64 least_table_rows = 16000;
constexpr i64 least_table_aspect = 6;

}  // namespace

int vector_bytes_of(const Target& target) {
  if (target.cpu == CpuLevel::x86_64_v4 || byte_product_of(target) == ByteProduct::unsigned_quads) return 64;
  return target.cpu == CpuLevel::x86_64_v3 ? 32 : 16;
}

ByteProduct byte_product_of(const Target& target) {
  if (target.cpu == CpuLevel::x86_64_v4_vnni || target.cpu == CpuLevel::x86_64_v4_bf16)
    return ByteProduct::unsigned_quads;
  return target.cpu == CpuLevel::armv8_2_a ? ByteProduct::signed_quads : ByteProduct::pairs;
}

PackedMatrix packed_matrix(const WeightExtent& extent, const Target& target) {
  const int vector_bytes = vector_bytes_of(target);
  return {.data = nullptr,
          .strip_bytes = PackedLayout(layout_of(extent.format)).row_words(extent.width) * vector_bytes,
          .rows = static_cast<int>(extent.rows),
          .width = static_cast<int>(extent.width),
          .strips = static_cast<int>(divide_up(extent.rows, vector_bytes / 4)),
          .bundled = false};
}

PackedMatrix packed_matrix(const PackedWeight& weight, i64 index) {
  PackedMatrix matrix = packed_matrix(weight.extent, weight.device.backend().target());
  matrix.data = weight.matrix(index);
  matrix.bundled = weight.whole_rows >= std::max(least_table_rows, least_table_aspect * weight.extent.width);
  return matrix;
}

int streaming_tasks(i64 bytes, i64 pieces, Capacity capacity) {
  const i64 wanted = std::min(bytes / least_task_bytes, capacity.processors * tasks_per_thread);
  return static_cast<int>(std::clamp<i64>(wanted, 1, pieces));
}

Output plan_output(const Stack& stack, i64 matrices, i64 rows, i64 width, Capacity capacity) {
  const i64 bytes = matrices * rows * width * size_of(static_cast<DType>(stack.first.element));
  return {.stack = stack,
          .matrices = static_cast<int>(matrices),
          .rows = static_cast<int>(rows),
          .width = static_cast<int>(width),
          .tasks = streaming_tasks(bytes, matrices * rows * divide_up(width, chunk_values), capacity),
          .streams = bytes > std::max(most_cached_bytes, most_cached_bytes_per_thread * capacity.processors)};
}

}  // namespace rudajit::host
