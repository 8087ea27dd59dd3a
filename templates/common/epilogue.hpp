// What a matmul's epilogue sees: its operands, and functions that need no call and no branch, so that they vectorise.
#pragma once

#include "common/expression.hpp"

namespace rudajit {

RJ_FN float not_a_number() { return bits_as<float>(0x7fc00000U); }

/// An epilogue's `a`.
template <int Count>
struct OperandValues {
  float value[Count == 0 ? 1 : Count];

  /// Goes through every place, so that the values can stay in registers.
  [[nodiscard]] RJ_FN float operator[](int index) const {
    float found = not_a_number();
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) found = i == index ? value[i] : found;
    return found;
  }
};

}  // namespace rudajit

namespace rudajit::expression::epilogue {

struct none {
  template <class Result, class Operands>
  static RJ_FN Result of(float y, const Operands& /*a*/) {
    return y;
  }
};

#ifdef __CUDACC_RTC__
// One instruction each: without subnormals they need no rescaling around them.
RJ_FN float exp(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.44269504F));
  return result;
}

/// For a divisor of 1 or more.
RJ_FN float quotient(float x, float divisor) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(divisor));
  return x * inverse;
}
#else
/// x is n ln 2 + r, and e^r a fitted polynomial, within 1e-7. 2^n comes in two factors, so that it may overflow or be
/// subnormal.
RJ_FN float exp(float x) {
  constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float limited = x < -104 ? -104 : (x > 89 ? 89 : x);
  const float shifted = limited * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float r = limited - n * 0.693359375F + n * 2.12194440e-4F;
  const float series =
      1 + r * (0.999999707F + r * (0.499991483F + r * (0.166676376F + r * (0.0418980987F + r * 0.00829028375F))));
  const u32 exponents = bits_as<u32>(shifted) - bits_as<u32>(rounder) + 2 * 127;
  return series * bits_as<float>(exponents / 2 << 23) * bits_as<float>((exponents - exponents / 2) << 23);
}
RJ_FN float quotient(float x, float divisor) { return x / divisor; }
#endif

RJ_FN float relu(float x) { return x < 0 ? 0 : x; }
RJ_FN float sigmoid(float x) { return quotient(1, 1 + exp(-x)); }
RJ_FN float silu(float x) { return quotient(x, 1 + exp(-x)); }

/// Near 0, where the exponential form cancels, a Taylor series.
RJ_FN float tanh(float x) {
  const float s = x * x;
  const float near = x + x * s * (-1.0F / 3 + s * (2.0F / 15 + s * (-17.0F / 315 + s * (62.0F / 2835))));
  const float far = 1 - quotient(2, 1 + exp(2 * x));
  return s < 0.0625F ? near : far;
}

/// x times the normal distribution's integral, which is formula 26.2.17 of Abramowitz and Stegun: within 1e-7.
RJ_FN float gelu(float x) {
  const float t = quotient(1, 1 + 0.2316419F * (x < 0 ? -x : x));
  const float series =
      t * (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  const float tail = 0.39894228F * exp(-0.5F * x * x) * series;
  return x * (x < 0 ? tail : 1 - tail);
}

RJ_FN float gelu_tanh(float x) { return quotient(x, 1 + exp(-1.59576912F * (x + 0.044715F * x * x * x))); }

}  // namespace rudajit::expression::epilogue
