// A planned matmul, on the CPU's threads.
#pragma once

#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit::host {

void run_matmul(const MatmulCall& call);

void run_matmul_selected(const SelectedCall& call);

}  // namespace rudajit::host
