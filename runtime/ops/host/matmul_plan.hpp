// Which kernels a matmul on the CPU runs, and how their work is split. Pure functions.
#pragma once

#include "host/arguments.hpp"
#include "runtime/device/cpu/parallel_for.hpp"
#include "runtime/ops/host/matmul_choices.hpp"

namespace rudajit::host {

struct MatmulKernels {
  Variant prepare;
  Variant multiply;
  Record record;
  int sum_factor;
  int most_mean;
};

MatmulKernels plan_kernels(const MatmulProblem& problem, const MatmulChoices& choices);

/// Rough cycles to multiply one strip by this many rows, and the least that a task should take.
double strip_cost(i64 width, const Record& record, int rows);
inline constexpr double least_task_cost = 8000;

/// What the matmul kernel of a worker needs for this many rows.
std::size_t kernel_scratch_bytes(const MatmulChoices& choices, int padded_rows, const Target& target);

/// A call is done in slabs of this many rows, or nearly, which bounds its scratch and keeps that in the cache.
i64 slab_rows(const MatmulProblem& problem, const MatmulChoices& choices);

/// How one slab's outputs are shared out. Each is summed whole by one task, so the split never changes a result.
/// The rows fall into bands, and each band's strips into as many tasks; a share's tasks are of one band.
struct MatmulSplit {
  int bands = 1;
  int band_rows = 0;  ///< whole tiles; the last band may have fewer
  Shares shares{};
  /// Each worker prepares the band that it needs for itself. Otherwise all are prepared first, once.
  bool private_records = true;
  std::size_t band_record_bytes = 0;
  std::size_t kernel_scratch_bytes = 0;  ///< of a worker

  [[nodiscard]] int band_tasks() const { return shares.count / bands * shares.tasks_each; }
};

MatmulSplit plan_split(const MatmulProblem& slab, const MatmulChoices& choices, const Record& record,
                       Capacity capacity);

}  // namespace rudajit::host
