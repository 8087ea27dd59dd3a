// A checked scan, and its launches on each kind of device.
#pragma once

#include <cstdlib>

#include "runtime/ops/arrays/planning.hpp"

namespace rudajit::arrays {

struct ScanProblem {
  DType dtype;
  int op;       ///< a value of scan_op_parameter
  bool costly;  ///< the operator is worth far more than a shuffle, or may trap on values that are not the user's
  ScanStart start;
  Extent along;
  Layout lines;
};

/// In the order of the parameter's choices.
enum BuiltInOp : int { sum_op, product_op, min_op, max_op, built_in_ops };

inline constexpr std::array<std::string_view, built_in_ops> scan_op_types{"sum", "product", "minimum", "maximum"};
inline constexpr std::array<std::string_view, 2> scan_op_variables{"a", "b"};
inline constexpr Parameter scan_op_parameter{.name = "op",
                                             .kind = Parameter::Kind::expression,
                                             .choices = scan_op_types,
                                             .scope = "rudajit::expression::scans",
                                             .variables = scan_op_variables};

/// Whether neighbours in memory belong to different lines.
inline bool goes_across(const ScanProblem& problem) {
  const auto step = [](const Extent& extent) { return std::abs(extent.in) + std::abs(extent.out); };
  const std::span<const Extent> lines = problem.lines.extents();
  return !lines.empty() && (problem.along.size == 1 || step(lines[0]) < step(problem.along));
}

/// The type that a scan computes in.
DType computed_as(DType type);

void scan_on_host(Launcher& launcher, const ScanProblem& problem);
void scan_on_gpu(Launcher& launcher, const ScanProblem& problem);
const KernelTemplate& host_scan_template();
std::vector<const KernelTemplate*> cuda_scan_templates();

}  // namespace rudajit::arrays
