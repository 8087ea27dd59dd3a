#include "runtime/ops/host/run_matmul.hpp"

#include <algorithm>
#include <utility>

#include "runtime/device/cpu/cpu_backend.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/host/matmul_plan.hpp"

namespace rudajit::host {
namespace {

Matrix from_row(Matrix matrix, i64 row) {
  if (matrix.element == Element::float32) {
    matrix.data = matrix.at<types::float32>(row, 0);
  } else {
    matrix.data = matrix.at<types::float16>(row, 0);
  }
  return matrix;
}

/// The two kernels, and all their arguments but those that depend on the band. Workers read it from one core's cache,
/// so it holds copies, not references.
struct Slab {
  HostKernel prepare_kernel;
  HostKernel multiply_kernel;
  PrepareArguments preparing;
  MatmulArguments multiplying;
  int tile_rows;
  MatmulSplit split{};

  [[nodiscard]] int rows_of(i64 band) const {
    return std::min(split.band_rows, preparing.rows - static_cast<int>(band) * split.band_rows);
  }

  void prepare(i64 band, u8* records, i64 task, int tasks) const {
    PrepareArguments arguments = preparing;
    arguments.x = from_row(arguments.x, band * split.band_rows);
    arguments.records = records;
    arguments.rows = rows_of(band);
    arguments.padded_rows = round_up(arguments.rows, tile_rows);
    arguments.tasks = tasks;
    prepare_kernel(&arguments, task, nullptr);
  }

  void multiply(i64 band, const u8* records, i64 task, void* scratch) const {
    MatmulArguments arguments = multiplying;
    arguments.out = from_row(arguments.out, band * split.band_rows);
    arguments.records = records;
    arguments.rows = rows_of(band);
    arguments.padded_rows = round_up(arguments.rows, tile_rows);
    arguments.tasks = split.band_tasks();
    multiply_kernel(&arguments, task, scratch);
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
    slab.multiply(band, records + band * split.band_record_bytes, task % split.band_tasks(),
                  scratch.data() + worker * stride);
  });
}

/// A worker's scratch holds the number of the band that it prepared last, that band's records, and the kernel's own.
void run_with_private_records(const Slab& slab, Backend& backend, int workers) {
  constexpr std::size_t records_at = 128;
  const std::size_t kernel_at = records_at + slab.split.band_record_bytes;
  const std::size_t stride = round_up(kernel_at + slab.split.kernel_scratch_bytes, worker_scratch_step);
  const Scratch scratch(backend, stride * slab.split.shares.count, {});
  const auto band_in = [](u8* own) -> i64& { return *reinterpret_cast<i64*>(own); };
  for (int worker = 0; worker < slab.split.shares.count; ++worker) band_in(scratch.data() + worker * stride) = -1;

  parallel_for(slab.split.shares, workers, [=, first = scratch.data()](i64 task, int worker) {
    u8* own = first + worker * stride;
    const i64 band = task / slab.split.band_tasks();
    if (std::exchange(band_in(own), band) != band) slab.prepare(band, own + records_at, 0, 1);
    slab.multiply(band, own + records_at, task % slab.split.band_tasks(), own + kernel_at);
  });
}

}  // namespace

void run_matmul(const MatmulCall& call) {
  Backend& backend = call.weight.device.backend();
  const Capacity capacity = backend.capacity();
  MatmulProblem problem{call.weight.extent, call.rows, static_cast<DType>(call.x.element), call.precision,
                        backend.target()};
  const MatmulChoices choices = call.choices != nullptr ? MatmulChoices::from(*call.choices) : default_choices(problem);
  const MatmulKernels kernels = plan_kernels(problem, choices);

  Slab slab{host_entry_point(kernels.prepare), host_entry_point(kernels.multiply), {}, {}, choices.rows};
  slab.preparing.width = static_cast<int>(problem.extent.width);
  slab.preparing.sum_factor = kernels.sum_factor;
  slab.multiplying.weight = packed_matrix(problem.extent, problem.target);
  slab.multiplying.weight.data = call.weight.matrix(0);
  slab.multiplying.bias = call.bias;
  slab.multiplying.prefetch_bytes = choices.prefetch_bytes;

  for (i64 first = 0, step = slab_rows(problem, choices); first < call.rows; first += step) {
    problem.rows = std::min(step, call.rows - first);
    slab.split = plan_split(problem, choices, kernels.record, capacity);
    slab.preparing.rows = static_cast<int>(problem.rows);
    slab.preparing.x = from_row(call.x, first);
    slab.multiplying.out = from_row(call.out, first);
    (slab.split.private_records ? run_with_private_records : run_with_shared_records)(slab, backend,
                                                                                      capacity.processors);
  }
}

}  // namespace rudajit::host
