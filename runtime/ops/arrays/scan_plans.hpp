// A checked scan, and its launches on each kind of device.
#pragma once

#include "runtime/ops/arrays/planning.hpp"

namespace rudajit::arrays {

struct ScanProblem {
  DType dtype;
  int op;       ///< a value of scan_op_parameter()
  bool costly;  ///< the operator is worth far more than a shuffle, or may trap on values that are not the user's
  ScanStart start;
  Extent along;
  Layout lines;
};

/// In the order of the parameter's choices.
enum BuiltInOp : int { sum_op, product_op, min_op, max_op, built_in_ops };

const Parameter& scan_op_parameter();

/// The type that a scan computes in.
DType computed_as(DType type);

void scan_on_host(Launcher& launcher, const ScanProblem& problem);
void scan_on_gpu(Launcher& launcher, const ScanProblem& problem);
std::vector<const KernelTemplate*> scan_templates();

}  // namespace rudajit::arrays
