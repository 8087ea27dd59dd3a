#include "runtime/ops/host/run_matmul.hpp"

#include <algorithm>

#include "runtime/ops/host/bound_kernels.hpp"

namespace rudajit::host {
namespace {

/// Workers read it from one core's cache, so it holds copies, not references.
struct Slab {
  BoundKernels kernels;
  int first_row = 0;
  int rows = 0;
  MatmulSplit split{};

  [[nodiscard]] RowList rows_of(i64 band) const {
    const int before = static_cast<int>(band) * split.band_rows;
    return kernels.row_list(nullptr, first_row + before, std::min(split.band_rows, rows - before));
  }

  void prepare(i64 band, u8* records, i64 task, int tasks) const {
    kernels.prepare(rows_of(band), records, task, tasks);
  }

  [[nodiscard]] Part panels_of(i64 task) const {
    return Part::of(task % split.band_tasks(), split.band_tasks(), kernels.panels());
  }

  void multiply(i64 task, const u8* records, void* scratch) const {
    kernels.multiply(0, rows_of(task / split.band_tasks()), records, panels_of(task), scratch);
  }
};

void run_with_shared_records(const Slab& slab, Backend& backend, int workers) {
  const MatmulSplit& split = slab.split;
  const std::size_t stride = round_up(split.kernel_scratch_bytes, worker_scratch_step);
  const Scratch scratch(backend, stride * split.shares.count + split.band_record_bytes * split.bands, {});
  u8* records = scratch.data() + stride * split.shares.count;
  const int band_shares = split.shares.count / split.bands;
  parallel_for(Shares{split.shares.count, 1, 1}, workers, [&](i64 share, int /*worker*/) {
    const i64 band = share / band_shares;
    slab.prepare(band, records + band * split.band_record_bytes, share % band_shares, band_shares);
  });
  parallel_for(split.shares, workers, [&](i64 task, int worker) {
    const i64 band = task / split.band_tasks();
    slab.multiply(task, records + band * split.band_record_bytes, scratch.data() + worker * stride);
  });
}

/// A worker's scratch holds the records of the band that it prepared last, and then the kernel's own.
void run_with_private_records(const Slab& slab, Backend& backend, int workers) {
  const std::size_t kernel_at = slab.split.band_record_bytes;
  const std::size_t stride = round_up(kernel_at + slab.split.kernel_scratch_bytes, worker_scratch_step);
  const Scratch scratch(backend, stride * slab.split.shares.count, {});
  parallel_for(slab.split.shares, workers, [=, first = scratch.data(), held = HeldRecords()](i64 task, int worker) {
    u8* own = first + worker * stride;
    const i64 band = task / slab.split.band_tasks();
    if (held.lacks(band)) {
      slab.kernels.fetch(0, slab.panels_of(task));
      slab.prepare(band, own, 0, 1);
    }
    slab.multiply(task, own, own + kernel_at);
  });
}

}  // namespace

void run_matmul(const MatmulCall& call) {
  Backend& backend = call.weight.device.backend();
  const Capacity capacity = backend.capacity();
  MatmulProblem problem{
      call.weight.extent, call.rows,        static_cast<DType>(call.x.element),
      call.precision,     backend.target(), call.epilogue == nullptr ? EpilogueKind{} : call.epilogue->kind};
  const MatmulChoices choices = call.choices != nullptr ? MatmulChoices::from(*call.choices) : default_choices(problem);
  Slab slab{{call.weight, problem, choices, {{call.x, 0}, {call.out, 0}, call.bias, call.epilogue}}};
  for (i64 first = 0, step = slab_rows(problem, choices); first < call.rows; first += step) {
    problem.rows = std::min(step, call.rows - first);
    slab.split = plan_split(problem, choices, slab.kernels.record(), capacity);
    slab.first_row = static_cast<int>(first);
    slab.rows = static_cast<int>(problem.rows);
    (slab.split.private_records ? run_with_private_records : run_with_shared_records)(slab, backend,
                                                                                      capacity.processors);
  }
}

}  // namespace rudajit::host
