// Byte permutes, and arithmetic on pairs of 16-bit floats. `Half` is types::float16 or types::bfloat16 (sm_80 on).
#pragma once

#include "common/numbers.hpp"

namespace rudajit::ptx {

/// Byte i of the result is the byte of high:low that selector's hex digit i names. With 8 added to the digit, it is
/// that byte's top bit, eight times.
RJ_FN u32 permute(u32 low, u32 high, u32 selector) {
  u32 result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

/// a's bits where the mask is set, and b's elsewhere. The compiler would pull this apart for each later mask.
RJ_FN u32 select_bits(u32 mask, u32 a, u32 b) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xe2;" : "=r"(result) : "r"(a), "r"(mask), "r"(b));
  return result;
}

/// sum plus the products of a's and b's unsigned bytes.
RJ_FN u32 dot_bytes(u32 a, u32 b, u32 sum) {
  u32 result;
  asm("dp4a.u32.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
  return result;
}

/// 2^x to 2 ulp, or 0 where that is not a normal float.
RJ_FN float exp2_flushed(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// Rounds both to nearest.
template <class Half>
RJ_FN u32 make_pair(float low, float high) {
  u32 result;
  if constexpr (same_type<Half, types::float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  }
  return result;
}

/// a * b + c, rounded once.
template <class Half>
RJ_FN u32 fma_pair(u32 a, u32 b, u32 c) {
  u32 result;
  if constexpr (same_type<Half, types::float16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
}

/// The same in bf16, with 0 in place of a negative result.
RJ_FN u32 fma_relu_pair(u32 a, u32 b, u32 c) {
  u32 result;
  asm("fma.rn.relu.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

}  // namespace rudajit::ptx
