// The CUDA GGUF templates and their comptime parameters.
#pragma once

#include "codegen/variant.hpp"

namespace rudajit::cuda {

const KernelTemplate& pack_template();
const KernelTemplate& dequantize_template();
const KernelTemplate& convert_template();
const KernelTemplate& stream_template();
const KernelTemplate& arrange_template();
const KernelTemplate& tiles_template();
const KernelTemplate& reduce_template();

}  // namespace rudajit::cuda
