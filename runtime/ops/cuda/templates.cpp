#include "runtime/ops/cuda/templates.hpp"

#include "rudajit/tensor.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::cuda {
namespace {

constexpr int bfloat16 = static_cast<int>(DType::bfloat16);

}  // namespace

const KernelTemplate& pack_template() {
  static const std::array parameters{format_parameter(), boolean_parameter("big_endian")};
  static const KernelTemplate kernel{.name = "pack",
                                     .header = "cuda/pack.cuh",
                                     .symbol = "rudajit::cuda::Pack",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "File blocks to the layout that a GPU reads"};
  return kernel;
}

const KernelTemplate& dequantize_template() {
  static const std::array parameters{format_parameter(), dtype_parameter("dtype")};
  static const KernelTemplate kernel{.name = "dequantize",
                                     .header = "cuda/dequantize.cuh",
                                     .symbol = "rudajit::cuda::Dequantize",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "Packed weights to plain values"};
  return kernel;
}

const KernelTemplate& convert_template() {
  static const std::array parameters{dtype_parameter("operand")};
  static const KernelTemplate kernel{.name = "convert",
                                     .header = "cuda/convert.cuh",
                                     .symbol = "rudajit::cuda::Convert",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "Activations of any type and stride to plain rows"};
  return kernel;
}

const KernelTemplate& stream_template() {
  static const std::array parameters{format_parameter(),
                                     dtype_parameter("operand"),
                                     integer_parameter("rows", 1, 1, 16),
                                     boolean_parameter("scale_sums"),
                                     boolean_parameter("rough"),
                                     integer_parameter("warps", 16, 4, 28, 4),
                                     integer_parameter("depth", 0, 0, 8),
                                     boolean_parameter("pair_table")};
  static const KernelTemplate kernel{.name = "matmul_stream",
                                     .header = "cuda/matmul_stream.cuh",
                                     .symbol = "rudajit::cuda::MatmulStream",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "Matmul for a few rows, bound by bandwidth"};
  return kernel;
}

const KernelTemplate& arrange_template() {
  static const std::array parameters{dtype_parameter("operand", bfloat16)};
  static const KernelTemplate kernel{.name = "arrange",
                                     .header = "cuda/arrange.cuh",
                                     .symbol = "rudajit::cuda::Arrange",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "Activations to the layout that matmul_tiles reads"};
  return kernel;
}

const KernelTemplate& tiles_template() {
  static const std::array parameters{format_parameter(),
                                     dtype_parameter("operand", bfloat16),
                                     dtype_parameter("dtype", bfloat16),
                                     integer_parameter("rows", 64, 16, 256, 16),
                                     boolean_parameter("rough"),
                                     integer_parameter("warps", 8, 4, 16),
                                     integer_parameter("tiles", 1, 1, 2),
                                     integer_parameter("depth", 0, 0, 8),
                                     boolean_parameter("pair_table")};
  static const KernelTemplate kernel{.name = "matmul_tiles",
                                     .header = "cuda/matmul_tiles.cuh",
                                     .symbol = "rudajit::cuda::MatmulTiles",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "Matmul for many rows, on the tensor cores"};
  return kernel;
}

const KernelTemplate& reduce_template() {
  static const std::array parameters{dtype_parameter("dtype")};
  static const KernelTemplate kernel{.name = "reduce",
                                     .header = "cuda/reduce.cuh",
                                     .symbol = "rudajit::cuda::Reduce",
                                     .cuda = true,
                                     .parameters = parameters,
                                     .summary = "Adds up the parts of a matmul that was split along K"};
  return kernel;
}

}  // namespace rudajit::cuda
