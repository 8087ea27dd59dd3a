// The CUDA GGUF templates and their comptime parameters.
#pragma once

#include "codegen/variant.hpp"

namespace rudajit::cuda {

struct Templates {
  KernelTemplate pack;
  KernelTemplate unpack;
  KernelTemplate dequantize;
  KernelTemplate gather;
  KernelTemplate elementwise;
  KernelTemplate sort;
  KernelTemplate convert;
  KernelTemplate stream;
  KernelTemplate arrange;
  KernelTemplate tiles;
  KernelTemplate reduce;
};

const Templates& templates();

}  // namespace rudajit::cuda
