// The GGUF operations on the CPU: plan, then launch.
#include <algorithm>
#include <array>

#include "rudajit/error.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/host/matmul_plan.hpp"
#include "runtime/ops/host/run_matmul.hpp"
#include "runtime/ops/host/templates.hpp"

namespace rudajit::host {
namespace {

Variant pack_variant(Format format, bool big_endian, const Target& target) {
  return {templates().pack, target, {format.index(), big_endian ? 1 : 0}};
}

Variant dequantize_variant(Format format, const Target& target) {
  return {templates().dequantize, target, {format.index()}};
}

PackedMatrix matrix_of(const PackedWeight& weight, i64 index) {
  PackedMatrix matrix = packed_matrix(weight.extent, weight.device.backend().target());
  matrix.data = weight.matrix(index);
  return matrix;
}

class HostGgufKernels final : public GgufKernels {
 public:
  [[nodiscard]] std::span<const KernelTemplate* const> templates() const override {
    static const Templates& all = host::templates();
    static const std::array list{&all.pack, &all.dequantize, &all.prepare, &all.matmul_direct, &all.matmul_panel};
    return list;
  }

  [[nodiscard]] std::size_t matrix_bytes(const WeightExtent& extent, const Target& target) const override {
    const PackedMatrix matrix = packed_matrix(extent, target);
    return matrix.strips * matrix.strip_bytes;
  }

  void pack(std::span<const std::byte> blocks, bool big_endian, const PackedWeight& weight) const override {
    Backend& backend = weight.device.backend();
    const PackedMatrix first = matrix_of(weight, 0);
    const i64 strips = weight.extent.count * first.strips;
    const PackArguments arguments{
        .blocks = reinterpret_cast<const u8*>(blocks.data()),
        .row_bytes = weight.extent.file_row_bytes(),
        .weight = first,
        .matrices = weight.extent.count,
        .strips_per_task = divide_up(strips, streaming_tasks(std::ssize(blocks), strips, backend.capacity()))};
    backend.launch({.variant = pack_variant(weight.extent.format, big_endian, backend.target()),
                    .grid = {static_cast<std::uint32_t>(divide_up(strips, arguments.strips_per_task)), 1, 1}},
                   &arguments, {});
  }

  void dequantize(const PackedWeight& weight, i64 matrix, const Matrix& out, Stream stream) const override {
    Backend& backend = weight.device.backend();
    const PackedMatrix packed = matrix_of(weight, matrix);
    const int tasks = streaming_tasks(weight.extent.rows * weight.extent.width * 2, packed.strips, backend.capacity());
    const DequantizeArguments arguments{.weight = packed, .out = out, .tasks = tasks};
    backend.launch({.variant = dequantize_variant(weight.extent.format, backend.target()),
                    .grid = {static_cast<std::uint32_t>(tasks), 1, 1}},
                   &arguments, stream);
  }

  void matmul(const MatmulCall& call) const override { run_matmul(call); }

  void unpack(const PackedWeight& /*weight*/, std::byte* /*blocks*/, Stream /*stream*/) const override {
    throw Error("unpack is not written yet");
  }
  void matmul_selected(const SelectedCall& /*call*/) const override { throw Error("not written yet"); }
  void gather(const GatherCall& /*call*/) const override { throw Error("not written yet"); }
  void elementwise(const ElementwiseCall& /*call*/) const override { throw Error("not written yet"); }
  void add_unpack_variants(const WeightExtent& /*extent*/, bool /*big_endian*/, const Target& /*target*/,
                           std::vector<Variant>& /*variants*/) const override {}
  void add_selected_variants(const WeightExtent& /*extent*/, DType /*dtype*/, Precision /*precision*/,
                             const Target& /*target*/, std::vector<Variant>& /*variants*/) const override {}
  void add_gather_variants(const WeightExtent& /*extent*/, DType /*dtype*/, const Target& /*target*/,
                           std::vector<Variant>& /*variants*/) const override {}
  void add_elementwise_variants(DType /*dtype*/, const Target& /*target*/,
                                std::vector<Variant>& /*variants*/) const override {}

  void add_pack_variants(const WeightExtent& extent, bool big_endian, const Target& target,
                         std::vector<Variant>& variants) const override {
    variants.push_back(pack_variant(extent.format, big_endian, target));
  }

  void add_dequantize_variants(const WeightExtent& extent, DType /*dtype*/, const Target& target,
                               std::vector<Variant>& variants) const override {
    variants.push_back(dequantize_variant(extent.format, target));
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
