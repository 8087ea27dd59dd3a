#include "rudajit/matrix_exp.hpp"

#include <algorithm>

#include "cuda/matrix_exp/arguments.hpp"
#include "host/matrix_exp/arguments.hpp"
#include "runtime/best_target.hpp"
#include "runtime/device/cpu/cpu_backend.hpp"
#include "runtime/device/cpu/parallel_for.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/ops/matrix_exp/check.hpp"
#include "runtime/ops/parameters.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit {
namespace expm {
namespace {

void run_on_cpu(Backend& backend, const Problem& problem, const Batch& batch) {
  const Capacity capacity = backend.capacity();
  const HostPlan plan = best_plan(
      backend.target(), [&](const Target& target) { return plan_host(problem, batch.count, target, capacity); },
      &HostPlan::variant);
  const HostKernel kernel = host_entry_point(plan.variant);
  const auto share = [](i64 count, Piece piece, const void* context) {
    parallel_for(std::int64_t{count}, cpu_threads(), [=](i64 index, int /*worker*/) { piece(context, index); });
  };
  const HostArguments arguments{batch, plan.task_matrices, plan.shares ? +share : nullptr};
  const std::int64_t tasks = divide_up(batch.count, plan.task_matrices);
  const int workers = tasks == 1 ? 1 : capacity.processors;
  const std::size_t stride = round_up(static_cast<std::size_t>(plan.work_bytes), worker_scratch_step);
  const Scratch scratch(backend, stride * workers, {});
  parallel_for(tasks, workers,
               [&](i64 task, int worker) { kernel(&arguments, task, scratch.data() + stride * worker); });
}

void run_on_gpu(Backend& backend, const Problem& problem, const Batch& batch, Stream stream) {
  const CudaPlan plan = plan_cuda(problem, batch.count, backend.target(), backend.capacity());
  if (plan.benches == 0) {
    backend.launch(plan.launch, &batch, stream);
    return;
  }
  const Scratch scratch(backend, plan.benches * plan.bench_bytes, stream);
  TilesArguments arguments{
      batch, scratch.data(), plan.bench_bytes, plan.matrices_offset, plan.benches, plan.tiles_across, true};
  Launch reset = plan.launch;
  reset.grid[0] = plan.benches;
  backend.launch(reset, &arguments, stream);
  arguments.resets = false;
  backend.launch(plan.launch, &arguments, stream);
}

/// The views of one call, in batches that a kernel can index.
class Batcher {
 public:
  Batcher(Planes in, Planes out) : bytes_(size_of(in[0]->dtype)) {
    const TensorView& a = *in[0];
    for (std::size_t i = 0; i < in.size(); ++i) {
      members_[count_++] = {in[i], &batch_.in.planes[i]};
      members_[count_++] = {out[i], &batch_.out.planes[i]};
    }
    for (const auto& [view, plane] : members()) {
      *plane = {
          static_cast<u8*>(view->data), view->strides[a.rank - 2] * bytes_, view->strides[a.rank - 1] * bytes_, {}};
    }
    batch_.order = static_cast<int>(a.shape[a.rank - 1]);
    batch_.count = 1;
    for (outer_axes_ = a.rank - 2; outer_axes_ > 0 && take_axis(outer_axes_ - 1);) --outer_axes_;
    if (batch_.axes == 0) batch_.sizes[batch_.axes++] = 1;
    classify(batch_.in, in.size());
    classify(batch_.out, in.size());
  }
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;

  /// There is one batch, unless more than max_batch_axes axes are left after merging.
  template <class Run>
  void for_each(const Run& run, int axis = 0) {
    if (axis == outer_axes_) return run(batch_);
    const auto move = [&](i64 steps) {
      for (const auto& [view, plane] : members()) plane->data += steps * view->strides[axis] * bytes_;
    };
    const i64 size = members_[0].view->shape[axis];
    for (i64 index = 0; index < size; ++index) {
      for_each(run, axis + 1);
      move(index + 1 < size ? 1 : -index);
    }
  }

 private:
  struct Member {
    const TensorView* view;
    Plane* plane;
  };

  [[nodiscard]] std::span<const Member> members() const { return {members_.data(), count_}; }

  /// Returns whether the batch has room for it.
  bool take_axis(int axis) {
    const i64 size = members_[0].view->shape[axis];
    if (size == 1) return true;
    const int last = batch_.axes - 1;
    const auto continues = [&](const Member& member) {
      return member.view->strides[axis] * bytes_ == member.plane->batch_strides[last] * batch_.sizes[last];
    };
    if (last >= 0 && std::ranges::all_of(members(), continues)) {
      batch_.sizes[last] *= size;
    } else if (batch_.axes < max_batch_axes) {
      for (const auto& [view, plane] : members()) plane->batch_strides[batch_.axes] = view->strides[axis] * bytes_;
      batch_.sizes[batch_.axes++] = size;
    } else {
      return false;
    }
    batch_.count *= size;
    return true;
  }

  void classify(Operand& operand, std::size_t planes) const {
    const i64 n = batch_.order;
    operand.unit_step = operand.packed = operand.dense = true;
    for (const Plane& plane : std::span(operand.planes, planes)) {
      operand.unit_step &= n == 1 || plane.column_stride == bytes_;
      operand.packed &= operand.unit_step && (n == 1 || plane.row_stride == n * bytes_);
      operand.dense &= operand.packed;
      i64 stride = n * n * bytes_;
      for (int axis = 0; axis < batch_.axes; stride *= batch_.sizes[axis++]) {
        operand.dense &= batch_.sizes[axis] == 1 || plane.batch_strides[axis] == stride;
      }
    }
  }

  Batch batch_{};
  std::array<Member, 4> members_{};
  std::size_t count_ = 0;
  i64 bytes_;
  int outer_axes_ = 0;  ///< those that are left for for_each
};

void run(Device device, Planes in, Planes out, const MatrixExpOptions& options) {
  const Problem problem = check_call(device, in, out, options.compute);
  if (is_empty(*in[0])) return;
  Backend& backend = device.backend();
  Batcher(in, out).for_each([&](const Batch& batch) {
    if (backend.target().is_cuda()) {
      run_on_gpu(backend, problem, batch, options.stream);
    } else {
      run_on_cpu(backend, problem, batch);
    }
  });
}

std::vector<const KernelTemplate*> all_templates() {
  std::vector<const KernelTemplate*> all;
  std::ranges::copy(host_templates(), std::back_inserter(all));
  std::ranges::copy(cuda_templates(), std::back_inserter(all));
  return all;
}

void add_entry_variants(ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
  constexpr std::array compute_types{DType::float32, DType::float64};
  const std::vector<std::int64_t> shape = entry.shape();
  const bool planar = entry.boolean("imag", {false});
  const DType dtype = entry.dtype(std::span(accepted_types).first(planar ? 4 : accepted_types.size()));
  const auto compute = entry.has("compute") ? std::optional(entry.dtype(compute_types, "compute")) : std::nullopt;
  const Problem problem = problem_of(shape, dtype, planar, compute);
  if (problem.order == 0) return;
  variants.push_back(target.is_cuda() ? plan_cuda(problem, 1, target, {}).launch.variant
                                      : plan_host(problem, 1, target, {}).variant);
}

const RegisteredOperation registered({.name = "matrix_exp",
                                      .templates = all_templates,
                                      .keys = {"shape", "dtype", "imag", "compute"},
                                      .add_entry_variants = add_entry_variants});

}  // namespace

std::vector<Parameter> kind_parameters(std::initializer_list<Parameter> more) {
  static constexpr std::array<std::string_view, 4> stored{"float32", "float16", "bfloat16", "float64"};
  static constexpr std::array<std::string_view, 3> layouts{"real", "interleaved", "planar"};
  static constexpr std::array<std::string_view, 2> computed{"float32", "float64"};
  const auto choice = [](std::string_view name, std::span<const std::string_view> choices) {
    return Parameter{.name = name, .kind = Parameter::Kind::type, .choices = choices, .scope = "rudajit::expm"};
  };
  std::vector parameters{choice("dtype", stored), choice("layout", layouts), choice("compute", computed)};
  parameters.insert(parameters.end(), more);
  return parameters;
}

}  // namespace expm

void matrix_exp(Device device, const TensorView& a, const TensorView& out, const MatrixExpOptions& options) {
  expm::run(device, std::array{&a}, std::array{&out}, options);
}

void matrix_exp(Device device, const TensorView& a, const TensorView& imag, const TensorView& out,
                const TensorView& out_imag, const MatrixExpOptions& options) {
  expm::run(device, std::array{&a, &imag}, std::array{&out, &out_imag}, options);
}

}  // namespace rudajit
