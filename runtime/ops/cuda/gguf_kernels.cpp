#include <algorithm>

#include "runtime/format_layout.hpp"
#include "runtime/ops/cuda/run_matmul.hpp"
#include "runtime/ops/cuda/selected_plan.hpp"
#include "runtime/ops/cuda/templates.hpp"

namespace rudajit {
namespace cuda {
namespace {

/// With more work than this many blocks for each multiprocessor, a block takes further turns with its codebook.
constexpr int decoding_blocks = 24;

Variant packing_variant(const KernelTemplate& kernel, Format format, bool big_endian, const Target& target) {
  return {kernel, target, {format.index(), big_endian ? 1 : 0}};
}

Variant decoding_variant(const KernelTemplate& kernel, Format format, DType dtype, const Target& target) {
  return {kernel, target, {format.index(), static_cast<int>(dtype)}};
}

Variant elementwise_variant(DType dtype, const Target& target) {
  return {templates().elementwise, target, {static_cast<int>(dtype)}};
}

std::array<u32, 3> blocks_for(i64 tasks, int per_block) {
  return {static_cast<u32>(divide_up(tasks, per_block)), 1, 1};
}

/// Of `dequantize` or `gather`, whose tasks are a warp's.
Launch decoding_launch(const KernelTemplate& kernel, const PackedWeight& weight, Element element, i64 tasks) {
  const Backend& backend = weight.device.backend();
  const Format format = weight.extent.format;
  const auto dtype = static_cast<DType>(element);
  const i64 most_tasks = i64{backend.capacity().processors} * decoding_blocks * step_kernel_warps;
  return {
      .variant = decoding_variant(kernel, format, dtype, backend.target()),
      .grid = blocks_for(divide_up(tasks, divide_up(tasks, most_tasks)), step_kernel_warps),
      .threads = step_kernel_warps * warp_size,
      .shared_bytes = StepLayout(layout_of(format)).codebook_bytes + step_kernel_warps * staged_bytes(size_of(dtype)),
      .overlaps = true};
}

i64 steps_of(const PackedMatrix& matrix) { return i64{matrix.tiles()} * matrix.steps(); }

void add_variants(const MatmulProblem& problem, const MatmulChoices& choices, std::vector<Variant>& variants) {
  if (choices.selected) variants.push_back(plan_sort(problem, choices, {}).launch.variant);
  if (choices.tiles == 0) {
    const StreamPlan plan = plan_stream(problem, choices, {}, true);
    variants.insert(variants.end(), {plan.convert.variant, plan.multiply.variant});
  } else {
    const TilesPlan plan = plan_tiles(problem, choices, {});
    variants.insert(variants.end(), {plan.arrange.variant, plan.multiply.variant, plan.reduce.variant});
  }
}

class CudaGgufKernels final : public GgufKernels {
 public:
  [[nodiscard]] std::span<const KernelTemplate* const> templates() const override {
    static const Templates& all = cuda::templates();
    static const std::array list{&all.pack,    &all.unpack, &all.dequantize, &all.gather, &all.elementwise, &all.sort,
                                 &all.convert, &all.stream, &all.arrange,    &all.tiles,  &all.reduce};
    return list;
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
    const Variant variant = packing_variant(cuda::templates().pack, extent.format, big_endian, backend.target());
    for (i64 matrix = 0; matrix < extent.count; ++matrix) {
      for (i64 first = 0; first < extent.rows; first += piece_rows) {
        PackArguments arguments{reinterpret_cast<const u8*>(staging.get()), matrix_in(weight, matrix)};
        arguments.weight.data += matrix_bytes({extent.format, 1, first, extent.width}, backend.target());
        arguments.weight.rows = static_cast<int>(std::min(piece_rows, extent.rows - first));
        backend.upload(staging.get(),
                       blocks.subspan((matrix * extent.rows + first) * row_bytes, arguments.weight.rows * row_bytes),
                       *stream);
        backend.launch(
            {variant, blocks_for(steps_of(arguments.weight), step_kernel_warps), step_kernel_warps * warp_size},
            &arguments, *stream);
      }
    }
    backend.synchronize(*stream);
  }

  void unpack(const PackedWeight& weight, std::byte* blocks, Stream stream) const override {
    Backend& backend = weight.device.backend();
    const Format format = weight.extent.format;
    const UnpackArguments arguments{reinterpret_cast<u8*>(blocks), weight.extent.file_bytes() / format.block_bytes(),
                                    matrix_in(weight, 0)};
    backend.launch({packing_variant(cuda::templates().unpack, format, weight.big_endian, backend.target()),
                    blocks_for(arguments.count, unpack_threads), unpack_threads, unpack_threads * format.block_bytes()},
                   &arguments, stream);
  }

  void dequantize(const PackedWeight& weight, i64 matrix, const Matrix& out, Stream stream) const override {
    const DequantizeArguments arguments{matrix_in(weight, matrix), out};
    weight.device.backend().launch(
        decoding_launch(cuda::templates().dequantize, weight, out.element, steps_of(arguments.weight)), &arguments,
        stream);
  }

  void matmul(const MatmulCall& call) const override { run_matmul(call); }
  void matmul_selected(const SelectedCall& call) const override { run_selected(call); }

  void gather(const GatherCall& call) const override {
    const PackedMatrix weight = matrix_in(call.weight, 0);
    const i64 tasks = call.matrices * call.rows * divide_up(weight.steps(), step_runs);
    const GatherArguments arguments{
        weight, call.indices, call.out, call.status, static_cast<u32>(call.rows), static_cast<u32>(tasks)};
    call.weight.device.backend().launch(
        decoding_launch(cuda::templates().gather, call.weight, call.out.first.element, tasks), &arguments, call.stream);
  }

  void elementwise(const ElementwiseCall& call) const override {
    Backend& backend = call.weight.device.backend();
    const Element element = call.out.first.element;
    const i64 width = call.weight.extent.width;
    const int values = 16 / size_of(static_cast<DType>(element));
    const bool in_vectors =
        width % values == 0 && has_vectors(call.x, element, values) && has_vectors(call.out, element, values);
    const i64 row_units = in_vectors ? width / values : width;
    const ElementwiseArguments arguments{.x = call.x,
                                         .out = call.out,
                                         .values = reinterpret_cast<const float*>(call.weight.values.get()),
                                         .rows = static_cast<u32>(call.rows),
                                         .row_units = static_cast<u32>(row_units),
                                         .units = static_cast<u32>(call.matrices * call.rows * row_units),
                                         .in_vectors = in_vectors,
                                         .multiplies = call.multiplies};
    backend.launch({.variant = elementwise_variant(static_cast<DType>(element), backend.target()),
                    .grid = blocks_for(arguments.units, helper_threads * elementwise_units),
                    .threads = helper_threads,
                    .overlaps = true},
                   &arguments, call.stream);
  }

  void add_pack_variants(const WeightExtent& extent, bool big_endian, const Target& target,
                         std::vector<Variant>& variants) const override {
    variants.push_back(packing_variant(cuda::templates().pack, extent.format, big_endian, target));
  }

  void add_unpack_variants(const WeightExtent& extent, bool big_endian, const Target& target,
                           std::vector<Variant>& variants) const override {
    variants.push_back(packing_variant(cuda::templates().unpack, extent.format, big_endian, target));
  }

  void add_dequantize_variants(const WeightExtent& extent, DType dtype, const Target& target,
                               std::vector<Variant>& variants) const override {
    variants.push_back(decoding_variant(cuda::templates().dequantize, extent.format, dtype, target));
  }

  void add_gather_variants(const WeightExtent& extent, DType dtype, const Target& target,
                           std::vector<Variant>& variants) const override {
    variants.push_back(decoding_variant(cuda::templates().gather, extent.format, dtype, target));
  }

  void add_elementwise_variants(DType dtype, const Target& target, std::vector<Variant>& variants) const override {
    variants.push_back(elementwise_variant(dtype, target));
  }

  void add_selected_variants(const WeightExtent& extent, DType dtype, Precision precision, const Target& target,
                             std::vector<Variant>& variants) const override {
    for (int rows = 1; rows <= most_group_rows; rows *= 2) {
      const MatmulProblem problem{extent, rows, dtype, precision, target};
      add_variants(problem, group_choices(problem, rows), variants);
    }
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
    add_variants(problem, MatmulChoices::from(values), variants);
  }
};

}  // namespace
}  // namespace cuda

const GgufKernels& cuda_gguf_kernels() {
  static const cuda::CudaGgufKernels kernels;
  return kernels;
}

}  // namespace rudajit
