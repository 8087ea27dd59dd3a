// The two kernels of a matmul, loaded, with all their arguments but those that differ from task to task.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/device/cpu/cpu_backend.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/host/matmul_plan.hpp"

namespace rudajit::host {

struct MatmulTensors {
  Stack x;
  Stack out;
  Matrix bias;
  const Epilogue* epilogue;
};

/// Tells each worker of one parallel loop whether the records that it holds are those of a band. The note is the
/// thread's own, since one in its scratch would have to be cleared from another core.
class HeldRecords {
 public:
  /// True where it must prepare them, after which it holds them.
  [[nodiscard]] bool lacks(i64 band) const {
    thread_local std::pair<u64, i64> held;
    return std::exchange(held, {loop_, band}) != std::pair(loop_, band);
  }

 private:
  static inline std::atomic<u64> loops{0};
  u64 loop_ = loops.fetch_add(1, std::memory_order_relaxed) + 1;
};

class BoundKernels {
 public:
  BoundKernels(const PackedWeight& weight, const MatmulProblem& problem, const MatmulChoices& choices,
               const MatmulTensors& tensors)
      : choices_(choices) {
    const MatmulKernels kernels = plan_kernels(problem, choices);
    prepare_ = host_entry_point(kernels.prepare);
    multiply_ = host_entry_point(kernels.multiply);
    record_ = kernels.record;
    preparing_.x = tensors.x;
    preparing_.width = static_cast<int>(weight.extent.width);
    preparing_.sum_factor = kernels.sum_factor;
    preparing_.most_mean = kernels.most_mean;
    multiplying_.weight = packed_matrix(weight, 0);
    multiplying_.out = tensors.out;
    multiplying_.prefetch_bytes = choices.prefetch_bytes;
    multiplying_.bias = tensors.bias;
    multiplying_.operands = tensors.epilogue == nullptr ? nullptr : &tensors.epilogue->operands;
  }

  [[nodiscard]] const MatmulChoices& choices() const { return choices_; }
  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] const PackedMatrix& weight() const { return multiplying_.weight; }
  [[nodiscard]] int panels() const { return divide_up(weight().strips, std::max(choices_.strips, 1)); }

  [[nodiscard]] RowList row_list(const RowPlace* places, int first, int count) const {
    return {places, first, count, round_up(count, choices_.rows)};
  }

  void prepare(const RowList& rows, u8* records, i64 task, int tasks) const {
    PrepareArguments arguments = preparing_;
    arguments.rows = rows;
    arguments.records = records;
    arguments.tasks = tasks;
    prepare_(&arguments, task, nullptr);
  }

  /// Starts a task's first weights on their way, which is worth doing before it prepares its rows.
  void fetch(i64 matrix, Part panels) const {
    const i64 strip = matrix * weight().strips + i64{panels.first} * std::max(choices_.strips, 1);
    for (int at = 0; at < choices_.prefetch_bytes; at += 64)
      __builtin_prefetch(weight().data + strip * weight().strip_bytes + at);
  }

  void multiply(i64 matrix, const RowList& rows, const u8* records, Part panels, void* scratch) const {
    MatmulArguments arguments = multiplying_;
    arguments.weight.data += matrix * weight().strips * weight().strip_bytes;
    arguments.rows = rows;
    arguments.records = records;
    arguments.panels = panels;
    multiply_(&arguments, 0, scratch);
  }

 private:
  MatmulChoices choices_;
  Record record_{};
  HostKernel prepare_ = nullptr;
  HostKernel multiply_ = nullptr;
  PrepareArguments preparing_{};
  MatmulArguments multiplying_{};
};

}  // namespace rudajit::host
