// The GGUF operations on the CPU: plan, then launch.
#include <algorithm>
#include <array>

#include "rudajit/error.hpp"
#include "runtime/device/cpu/cpu_backend.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/host/matmul_plan.hpp"
#include "runtime/ops/host/run_matmul.hpp"
#include "runtime/ops/host/templates.hpp"

namespace rudajit::host {
namespace {

constexpr i64 least_transposed_rows = 8;

Variant pack_variant(const KernelTemplate& kernel, Format format, bool big_endian, const Target& target) {
  return {kernel, target, {format.index(), big_endian ? 1 : 0}};
}

Variant format_variant(const KernelTemplate& kernel, Format format, const Target& target) {
  return {kernel, target, {format.index()}};
}

Variant elementwise_variant(DType dtype, bool multiplies, const Target& target) {
  return {templates().elementwise, target, {static_cast<int>(dtype), multiplies ? 1 : 0}};
}

/// In shares, so that a core meets the rows that it had in the call before, which may still be in its cache.
void launch(const PackedWeight& weight, const Variant& variant, i64 tasks, const void* arguments) {
  const HostKernel kernel = host_entry_point(variant);
  const int workers = weight.device.backend().capacity().processors;
  const int shares = static_cast<int>(std::min<i64>(tasks, workers));
  parallel_for(Shares{shares, static_cast<int>(divide_up(tasks, shares))}, workers, [=](i64 task, int /*worker*/) {
    if (task < tasks) kernel(arguments, task, nullptr);
  });
}

void launch_packing(const KernelTemplate& kernel, const PackedWeight& weight, const std::byte* blocks,
                    bool big_endian) {
  const Backend& backend = weight.device.backend();
  const PackedMatrix first = packed_matrix(weight, 0);
  const i64 strips = weight.extent.count * first.strips;
  const PackArguments arguments{
      .blocks = reinterpret_cast<u8*>(const_cast<std::byte*>(blocks)),
      .row_bytes = weight.extent.file_row_bytes(),
      .weight = first,
      .matrices = weight.extent.count,
      .strips_per_task = divide_up(strips, streaming_tasks(weight.extent.file_bytes(), strips, backend.capacity()))};
  launch(weight, pack_variant(kernel, weight.extent.format, big_endian, backend.target()),
         divide_up(strips, arguments.strips_per_task), &arguments);
}

class HostGgufKernels final : public GgufKernels {
 public:
  [[nodiscard]] std::span<const KernelTemplate* const> templates() const override {
    static const Templates& all = host::templates();
    static const std::array list{&all.pack,        &all.unpack,  &all.dequantize,    &all.gather,
                                 &all.elementwise, &all.prepare, &all.matmul_direct, &all.matmul_panel};
    return list;
  }

  [[nodiscard]] std::size_t matrix_bytes(const WeightExtent& extent, const Target& target) const override {
    const PackedMatrix matrix = packed_matrix(extent, target);
    return matrix.strips * matrix.strip_bytes;
  }

  void pack(std::span<const std::byte> blocks, bool big_endian, const PackedWeight& weight) const override {
    launch_packing(host::templates().pack, weight, blocks.data(), big_endian);
  }

  void unpack(const PackedWeight& weight, std::byte* blocks, Stream /*stream*/) const override {
    launch_packing(host::templates().unpack, weight, blocks, weight.big_endian);
  }

  void dequantize(const PackedWeight& weight, i64 matrix, const Matrix& out, Stream /*stream*/) const override {
    const Backend& backend = weight.device.backend();
    const WeightExtent& extent = weight.extent;
    // Planned as part of the whole weight, which is what would have to fit the cache.
    DequantizeArguments arguments{packed_matrix(weight, matrix),
                                  plan_output({out, 0}, extent.count, extent.rows, extent.width, backend.capacity())};
    arguments.out.tasks = streaming_tasks(extent.rows * extent.width * 2, arguments.weight.strips, backend.capacity());
    launch(weight, format_variant(host::templates().dequantize, extent.format, backend.target()), arguments.out.tasks,
           &arguments);
  }

  void matmul(const MatmulCall& call) const override { run_matmul(call); }
  void matmul_selected(const SelectedCall& call) const override { run_matmul_selected(call); }

  void gather(const GatherCall& call) const override {
    const Backend& backend = call.weight.device.backend();
    const WeightExtent& extent = call.weight.extent;
    const GatherArguments arguments{packed_matrix(call.weight, 0), call.indices,
                                    plan_output(call.out, call.matrices, call.rows, extent.width, backend.capacity()),
                                    call.status};
    launch(call.weight, format_variant(host::templates().gather, extent.format, backend.target()), arguments.out.tasks,
           &arguments);
  }

  void elementwise(const ElementwiseCall& call) const override {
    const Backend& backend = call.weight.device.backend();
    ElementwiseArguments arguments{
        .x = call.x, .weights = reinterpret_cast<const float*>(call.weight.values.get()), .out = {}};
    Stack out = call.out;
    i64 rows = call.rows;
    i64 width = call.weight.extent.width;
    // The kernel goes along out's memory.
    if (is_transposed(out.first) && rows >= least_transposed_rows) {
      for (Matrix* matrix : {&arguments.x.first, &out.first}) std::swap(matrix->row_stride, matrix->column_stride);
      std::swap(rows, width);
      arguments.weight_of_each_row = true;
    }
    arguments.out = plan_output(out, call.matrices, rows, width, backend.capacity());
    // Nothing is decoded, so it takes more rows to be worth a task.
    arguments.out.tasks = streaming_tasks(call.matrices * rows * width, arguments.out.tasks, backend.capacity());
    // In place, each line has just been read.
    if (call.x.first.data == call.out.first.data) arguments.out.streams = false;
    launch(call.weight,
           elementwise_variant(static_cast<DType>(call.x.first.element), call.multiplies, backend.target()),
           arguments.out.tasks, &arguments);
  }

  void add_pack_variants(const WeightExtent& extent, bool big_endian, const Target& target,
                         std::vector<Variant>& variants) const override {
    variants.push_back(pack_variant(host::templates().pack, extent.format, big_endian, target));
  }

  void add_unpack_variants(const WeightExtent& extent, bool big_endian, const Target& target,
                           std::vector<Variant>& variants) const override {
    variants.push_back(pack_variant(host::templates().unpack, extent.format, big_endian, target));
  }

  void add_dequantize_variants(const WeightExtent& extent, DType /*dtype*/, const Target& target,
                               std::vector<Variant>& variants) const override {
    variants.push_back(format_variant(host::templates().dequantize, extent.format, target));
  }

  void add_gather_variants(const WeightExtent& extent, DType /*dtype*/, const Target& target,
                           std::vector<Variant>& variants) const override {
    variants.push_back(format_variant(host::templates().gather, extent.format, target));
  }

  void add_elementwise_variants(DType dtype, const Target& target, std::vector<Variant>& variants) const override {
    for (const bool multiplies : {false, true}) variants.push_back(elementwise_variant(dtype, multiplies, target));
  }

  void add_selected_variants(const WeightExtent& extent, DType dtype, Precision precision, const Target& target,
                             std::vector<Variant>& variants) const override {
    add_matmul_variants(extent, dtype, precision, target, variants);
  }

  void add_matmul_variants(const WeightExtent& extent, DType dtype, Precision precision, const Target& target,
                           std::vector<Variant>& variants) const override {
    for (i64 rows = 1; rows <= most_direct_rows + 1; ++rows) {
      const MatmulProblem problem{extent, rows, dtype, precision, target};
      add_chosen_variants(problem, default_choices(problem).values(), variants);
    }
  }

  [[nodiscard]] std::span<const std::string_view> choice_names() const override { return MatmulChoices::names; }

  [[nodiscard]] std::vector<PlanChoices> matmul_choices(const MatmulProblem& problem) const override {
    std::vector<PlanChoices> all;
    for (const MatmulChoices& choices : other_choices(problem)) all.push_back(choices.values());
    return all;
  }

  void add_chosen_variants(const MatmulProblem& problem, const PlanChoices& choices,
                           std::vector<Variant>& variants) const override {
    const MatmulKernels kernels = plan_kernels(problem, MatmulChoices::from(choices));
    for (const Variant& variant : {kernels.prepare, kernels.multiply}) {
      if (std::ranges::find(variants, variant) == variants.end()) variants.push_back(variant);
    }
  }
};

}  // namespace
}  // namespace rudajit::host

const rudajit::GgufKernels& rudajit::host_gguf_kernels() {
  static const host::HostGgufKernels kernels;
  return kernels;
}
