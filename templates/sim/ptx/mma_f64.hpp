// Twins of cuda/ptx/mma_f64.cuh. An operand gathers what its lane needs, so that a product meets no other lane.
#pragma once

#include "sim/language/threads.hpp"

namespace rudajit::ptx {

using FourDoubles = double __attribute__((vector_size(32)));

__attribute__((noinline)) inline FourDoubles from_four_lanes(double own, int first) {
  return {__shfl_sync(~0U, own, first), __shfl_sync(~0U, own, first + 1), __shfl_sync(~0U, own, first + 2),
          __shfl_sync(~0U, own, first + 3)};
}

struct LeftF64 {
  LeftF64() = default;
  RJ_FN explicit LeftF64(double own) : row(from_four_lanes(own, sim::lane() / 4 * 4)) {}
  FourDoubles row;
};

struct RightF64 {
  RJ_FN explicit RightF64(double own)
      : even(from_four_lanes(own, sim::lane() % 4 * 8)), odd(from_four_lanes(own, sim::lane() % 4 * 8 + 4)) {}
  FourDoubles even;
  FourDoubles odd;
};

RJ_FN double add_products(double sum, FourDoubles a, FourDoubles b) {
  return sum + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}

RJ_FN void mma_f64(double& sum0, double& sum1, const LeftF64& a, const RightF64& b) {
  sum0 = add_products(sum0, a.row, b.even);
  sum1 = add_products(sum1, a.row, b.odd);
}

RJ_FN void mma_f64(double& sum0, double& sum1, double& sum2, double& sum3, const LeftF64& a01, const LeftF64& a23,
                   const RightF64& b) {
  mma_f64(sum0, sum1, a01, b);
  mma_f64(sum2, sum3, a23, b);
}

}  // namespace rudajit::ptx
