#include "runtime/ops/host/geometry.hpp"

#include <algorithm>

#include "runtime/format_layout.hpp"

namespace rudajit::host {
namespace {

// A task is worth more than handing it out, and there are enough of them for a slow core to take fewer.
constexpr i64 least_task_bytes = 64 << 10;
constexpr i64 tasks_per_thread = 8;

}  // namespace

int vector_bytes_of(const Target& target) {
  if (target.cpu >= CpuLevel::x86_64_v4 && target.cpu <= CpuLevel::x86_64_v4_bf16) return 64;
  return target.cpu == CpuLevel::x86_64_v3 ? 32 : 16;
}

PackedMatrix packed_matrix(const WeightExtent& extent, const Target& target) {
  const int vector_bytes = vector_bytes_of(target);
  return {.data = nullptr,
          .strip_bytes = PackedLayout(layout_of(extent.format)).row_words(extent.width) * vector_bytes,
          .rows = static_cast<int>(extent.rows),
          .width = static_cast<int>(extent.width),
          .strips = static_cast<int>(divide_up(extent.rows, vector_bytes / 4))};
}

int streaming_tasks(i64 bytes, i64 pieces, Capacity capacity) {
  const i64 wanted = std::min(bytes / least_task_bytes, capacity.processors * tasks_per_thread);
  return static_cast<int>(std::clamp<i64>(wanted, 1, pieces));
}

}  // namespace rudajit::host
