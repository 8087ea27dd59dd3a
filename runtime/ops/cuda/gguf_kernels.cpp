#include <algorithm>

#include "rudajit/error.hpp"
#include "runtime/format_layout.hpp"
#include "runtime/ops/cuda/matmul_plan.hpp"
#include "runtime/ops/cuda/templates.hpp"

namespace rudajit {
namespace cuda {
namespace {

Launch per_step(const Variant& variant, const PackedMatrix& matrix, int shared_bytes) {
  return {.variant = variant,
          .grid = {static_cast<u32>(divide_up(i64{matrix.tiles()} * matrix.steps(), step_kernel_warps)), 1, 1},
          .threads = step_kernel_warps * warp_size,
          .shared_bytes = shared_bytes};
}

Variant pack_variant(Format format, bool big_endian, const Target& target) {
  return {pack_template(), target, {format.index(), big_endian ? 1 : 0}};
}

Variant dequantize_variant(Format format, int dtype, const Target& target) {
  return {dequantize_template(), target, {format.index(), dtype}};
}

PackedMatrix matrix_in(const PackedWeight& weight, i64 index) {
  return {weight.matrix(index), static_cast<int>(weight.extent.rows), static_cast<int>(weight.extent.width)};
}

void run_stream(Backend& backend, const MatmulProblem& problem, const MatmulChoices& choices,
                const MatmulOperands& operands, Stream stream) {
  const DType operand = operand_type(problem);
  const bool x_is_plain = problem.extent.width % step_columns == 0 &&
                          operands.x_has_vectors(static_cast<Element>(operand), 16 / size_of(operand));
  StreamPlan plan = plan_stream(problem, choices, backend.capacity(), x_is_plain);
  const Scratch scratch(backend, plan.converted_bytes, stream);
  plan.converted.data = scratch.data();
  const ConvertArguments conversion{operands, plan.converted};
  backend.launch(plan.convert, &conversion, stream);
  plan.arguments.operands = operands;
  if (plan.converted_bytes != 0) plan.arguments.operands.x = plan.converted;
  backend.launch(plan.multiply, &plan.arguments, stream);
}

void run_tiles(Backend& backend, const MatmulProblem& problem, const MatmulChoices& choices,
               const MatmulOperands& operands, Stream stream) {
  TilesPlan plan = plan_tiles(problem, choices, backend.capacity());
  const Scratch scratch(backend, plan.arranged_bytes + plan.partial_bytes, stream);
  plan.arguments.operands = operands;
  plan.arguments.arranged = scratch.data();
  plan.arguments.partials = reinterpret_cast<float*>(scratch.data() + plan.arranged_bytes);
  for (const Launch* launch : {&plan.arrange, &plan.multiply, &plan.reduce})
    backend.launch(*launch, &plan.arguments, stream);
}

class CudaGgufKernels final : public GgufKernels {
 public:
  [[nodiscard]] std::span<const KernelTemplate* const> templates() const override {
    static const std::array all{&pack_template(),    &dequantize_template(), &convert_template(), &stream_template(),
                                &arrange_template(), &tiles_template(),      &reduce_template()};
    return all;
  }

  [[nodiscard]] std::size_t matrix_bytes(const WeightExtent& extent, const Target& /*target*/) const override {
    return divide_up(extent.rows, tile_rows) * divide_up(extent.width, step_columns) *
           StepLayout(layout_of(extent.format)).bytes;
  }

  void pack(std::span<const std::byte> blocks, bool big_endian, const PackedWeight& weight) const override {
    Backend& backend = weight.device.backend();
    const WeightExtent& extent = weight.extent;
    const i64 row_bytes = extent.file_row_bytes();
    const i64 piece_rows = extent.staging_rows();
    const auto stream = backend.create_stream();
    const Buffer staging = backend.allocate(piece_rows * row_bytes);
    const Variant variant = pack_variant(extent.format, big_endian, backend.target());
    for (i64 matrix = 0; matrix < extent.count; ++matrix) {
      for (i64 first = 0; first < extent.rows; first += piece_rows) {
        PackArguments arguments{reinterpret_cast<const u8*>(staging.get()), matrix_in(weight, matrix)};
        arguments.weight.data += matrix_bytes({extent.format, 1, first, extent.width}, backend.target());
        arguments.weight.rows = static_cast<int>(std::min(piece_rows, extent.rows - first));
        backend.upload(staging.get(),
                       blocks.subspan((matrix * extent.rows + first) * row_bytes, arguments.weight.rows * row_bytes),
                       *stream);
        backend.launch(per_step(variant, arguments.weight, 0), &arguments, *stream);
      }
    }
    backend.synchronize(*stream);
  }

  void dequantize(const PackedWeight& weight, i64 matrix, const Matrix& out, Stream stream) const override {
    Backend& backend = weight.device.backend();
    const Format format = weight.extent.format;
    const DequantizeArguments arguments{matrix_in(weight, matrix), out};
    backend.launch(per_step(dequantize_variant(format, static_cast<int>(out.element), backend.target()),
                            arguments.weight, StepLayout(layout_of(format)).codebook_bytes),
                   &arguments, stream);
  }

  void matmul(const MatmulCall& call) const override {
    Backend& backend = call.weight.device.backend();
    const MatmulProblem problem{call.weight.extent, call.rows, static_cast<DType>(call.x.element), call.precision,
                                backend.target()};
    const MatmulChoices choices =
        call.choices != nullptr ? MatmulChoices::from(*call.choices) : default_choices(problem, backend.capacity());
    const MatmulOperands operands{matrix_in(call.weight, 0), call.x, call.out, call.bias, static_cast<int>(call.rows)};
    (choices.tiles == 0 ? run_stream : run_tiles)(backend, problem, choices, operands, call.stream);
  }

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

  void add_dequantize_variants(const WeightExtent& extent, DType dtype, const Target& target,
                               std::vector<Variant>& variants) const override {
    variants.push_back(dequantize_variant(extent.format, static_cast<int>(dtype), target));
  }

  void add_matmul_variants(const WeightExtent& extent, DType dtype, Precision precision, const Target& target,
                           std::vector<Variant>& variants) const override {
    for (i64 rows = 1; rows <= max_matmul_rows; rows *= 2) {
      const MatmulProblem problem{extent, rows, dtype, precision, target};
      add_chosen_variants(problem, usual_choices(problem).values(), variants);
    }
  }

  [[nodiscard]] std::span<const std::string_view> choice_names() const override { return MatmulChoices::names; }

  [[nodiscard]] std::vector<PlanChoices> matmul_choices(const MatmulProblem& problem) const override {
    std::vector<PlanChoices> all;
    for (const MatmulChoices& choices : other_choices(problem)) all.push_back(choices.values());
    return all;
  }

  void add_chosen_variants(const MatmulProblem& problem, const PlanChoices& values,
                           std::vector<Variant>& variants) const override {
    const MatmulChoices choices = MatmulChoices::from(values);
    if (choices.tiles == 0) {
      const StreamPlan plan = plan_stream(problem, choices, {}, true);
      variants.insert(variants.end(), {plan.convert.variant, plan.multiply.variant});
    } else {
      const TilesPlan plan = plan_tiles(problem, choices, {});
      variants.insert(variants.end(), {plan.arrange.variant, plan.multiply.variant, plan.reduce.variant});
    }
  }
};

}  // namespace
}  // namespace cuda

const GgufKernels& cuda_gguf_kernels() {
  static const cuda::CudaGgufKernels kernels;
  return kernels;
}

}  // namespace rudajit
