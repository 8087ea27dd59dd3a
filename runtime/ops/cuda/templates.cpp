#include "runtime/ops/cuda/templates.hpp"

#include "rudajit/tensor.hpp"
#include "runtime/ops/gguf_checks.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::cuda {
namespace {

KernelTemplate kernel(std::string_view name, std::string_view header, std::string_view symbol,
                      std::span<const Parameter> parameters, std::string_view summary) {
  return {.name = name, .header = header, .symbol = symbol, .cuda = true, .parameters = parameters, .summary = summary};
}

Templates make_templates() {
  constexpr int bfloat16 = static_cast<int>(DType::bfloat16);
  const Parameter selected = boolean_parameter("selected");
  const Parameter operands = integer_parameter("operands", 0, 0, EpilogueOperands::most);

  static const std::array packing{format_parameter(), boolean_parameter("big_endian")};
  static const std::array decoding{format_parameter(), dtype_parameter("dtype")};
  static const std::array elementwise{dtype_parameter("dtype")};
  static const std::array convert{dtype_parameter("operand"), selected};
  static const std::array stream{format_parameter(),
                                 dtype_parameter("operand"),
                                 integer_parameter("rows", 1, 1, 16),
                                 boolean_parameter("scale_sums"),
                                 boolean_parameter("rough"),
                                 integer_parameter("warps", 16, 4, 28, 4),
                                 integer_parameter("depth", 0, 0, 8),
                                 boolean_parameter("pair_table"),
                                 selected,
                                 epilogue_parameter(),
                                 operands};
  static const std::array arrange{dtype_parameter("operand", bfloat16), selected};
  static const std::array tiles{format_parameter(),
                                dtype_parameter("operand", bfloat16),
                                dtype_parameter("dtype", bfloat16),
                                integer_parameter("rows", 64, 16, 256, 16),
                                boolean_parameter("rough"),
                                integer_parameter("warps", 8, 4, 16),
                                integer_parameter("tiles", 1, 1, 2),
                                integer_parameter("depth", 0, 0, 8),
                                boolean_parameter("pair_table"),
                                selected,
                                epilogue_parameter(),
                                operands};
  static const std::array reduce{dtype_parameter("dtype"), selected, epilogue_parameter(), operands};

  return {
      .pack =
          kernel("pack", "cuda/pack.cuh", "rudajit::cuda::Pack", packing, "File blocks to the layout that a GPU reads"),
      .unpack =
          kernel("unpack", "cuda/unpack.cuh", "rudajit::cuda::Unpack", packing, "Packed weights back to file blocks"),
      .dequantize = kernel("dequantize", "cuda/dequantize.cuh", "rudajit::cuda::Dequantize", decoding,
                           "Packed weights to plain values"),
      .gather = kernel("gather", "cuda/gather.cuh", "rudajit::cuda::Gather", decoding, "Chosen rows to plain values"),
      .elementwise = kernel("elementwise", "cuda/elementwise.cuh", "rudajit::cuda::Elementwise", elementwise,
                            "Adds a vector to each row, or multiplies by it"),
      .sort =
          kernel("sort", "cuda/sort.cuh", "rudajit::cuda::Sort", {}, "Groups the rows of a matmul_selected by expert"),
      .convert = kernel("convert", "cuda/convert.cuh", "rudajit::cuda::Convert", convert,
                        "Activations of any type and stride to plain rows"),
      .stream = kernel("matmul_stream", "cuda/matmul_stream.cuh", "rudajit::cuda::MatmulStream", stream,
                       "Matmul for a few rows, bound by bandwidth"),
      .arrange = kernel("arrange", "cuda/arrange.cuh", "rudajit::cuda::Arrange", arrange,
                        "Activations to the layout that matmul_tiles reads"),
      .tiles = kernel("matmul_tiles", "cuda/matmul_tiles.cuh", "rudajit::cuda::MatmulTiles", tiles,
                      "Matmul for many rows, on the tensor cores"),
      .reduce = kernel("reduce", "cuda/reduce.cuh", "rudajit::cuda::Reduce", reduce,
                       "Adds up the parts of a matmul that was split along K")};
}

}  // namespace

const Templates& templates() {
  static const Templates all = make_templates();
  return all;
}

}  // namespace rudajit::cuda
