// The CPU's GGUF kernel templates.
#pragma once

#include "codegen/variant.hpp"

namespace rudajit::host {

struct Templates {
  KernelTemplate pack;
  KernelTemplate unpack;
  KernelTemplate dequantize;
  KernelTemplate gather;
  KernelTemplate elementwise;
  KernelTemplate prepare;
  KernelTemplate matmul_direct;
  KernelTemplate matmul_panel;
};

const Templates& templates();

}  // namespace rudajit::host
