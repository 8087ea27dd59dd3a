#include <fmt/format.h>

#include "rudajit/error.hpp"
#include "runtime/activations.hpp"

namespace rudajit {
namespace {

// The relative L2 error of rounding normally distributed values to each type.
constexpr double float16_rounding = 2.08e-4;
constexpr double bfloat16_rounding = 1.66e-3;

}  // namespace

std::string_view name_of(Precision precision) { return precision == Precision::exact ? "exact" : "fast"; }

Precision precision_named(std::string_view name) {
  for (const Precision precision : all_precisions) {
    if (name == name_of(precision)) return precision;
  }
  throw ArgumentError(fmt::format("precision is {:?}; it must be exact or fast", name));
}

double error_bound(Precision precision, DType dtype) {
  if (precision == Precision::fast) return 1e-2;
  if (dtype == DType::float32) return 1e-5;
  return 2 * (dtype == DType::float16 ? float16_rounding : bfloat16_rounding);
}

}  // namespace rudajit
