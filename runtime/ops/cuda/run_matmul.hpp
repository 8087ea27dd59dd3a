// Launches the plans of matmul and matmul_selected.
#pragma once

#include "runtime/ops/cuda/matmul_plan.hpp"

namespace rudajit::cuda {

PackedMatrix matrix_in(const PackedWeight& weight, i64 index);

void run_matmul(const MatmulCall& call);
void run_selected(const SelectedCall& call);

}  // namespace rudajit::cuda
