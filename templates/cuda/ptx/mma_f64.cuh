// A warp's tensor-core product in f64 (sm_80 on), which rounds as fma does. Below, g is lane / 4 and t is lane % 4.
#pragma once

#include "common/base.hpp"

#ifdef RJ_SIM
#include "sim/ptx/mma_f64.hpp"
#else

namespace rudajit::ptx {

/// 8 x 4, of which the lane gives (g, t).
struct LeftF64 {
  LeftF64() = default;
  RJ_FN explicit LeftF64(double own) : value(own) {}
  double value;
};

/// 4 x 8, of which the lane gives (t, g).
struct RightF64 {
  RJ_FN explicit RightF64(double own) : value(own) {}
  double value;
};

/// sums (8 x 8) += a by b. The lane holds the sums (g, 2t) and (g, 2t + 1).
RJ_FN void mma_f64(double& sum0, double& sum1, LeftF64 a, RightF64 b) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(sum0), "+d"(sum1)
      : "d"(a.value), "d"(b.value));
}

/// Two such products with one b. From sm_90 on they are one instruction, and only that runs at the full rate.
RJ_FN void mma_f64(double& sum0, double& sum1, double& sum2, double& sum3, LeftF64 a01, LeftF64 a23, RightF64 b) {
#if RJ_SM >= 90
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(sum0), "+d"(sum1), "+d"(sum2), "+d"(sum3)
      : "d"(a01.value), "d"(a23.value), "d"(b.value));
#else
  mma_f64(sum0, sum1, a01, b);
  mma_f64(sum2, sum3, a23, b);
#endif
}

}  // namespace rudajit::ptx

#endif
