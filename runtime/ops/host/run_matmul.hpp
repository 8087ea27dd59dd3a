// A planned matmul, on the CPU's threads.
#pragma once

#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit::host {

void run_matmul(const MatmulCall& call);

}  // namespace rudajit::host
