// CUDA's math library. Its approximate functions are exact here.
#pragma once

#include "common/base.hpp"

// Defines namef(float), name(float) and name(double).
#define RJ_SIM_MATH_OF(name, parameters, ...)                                        \
  RJ_FN auto name##f(parameters(float)) { return __builtin_##name##f(__VA_ARGS__); } \
  RJ_FN auto name(parameters(float)) { return __builtin_##name##f(__VA_ARGS__); }    \
  RJ_FN auto name(parameters(double)) { return __builtin_##name(__VA_ARGS__); }
#define RJ_SIM_ONE(Real) Real x
#define RJ_SIM_TWO(Real) Real x, Real y
#define RJ_SIM_THREE(Real) Real x, Real y, Real z
#define RJ_SIM_MATH(name) RJ_SIM_MATH_OF(name, RJ_SIM_ONE, x)
#define RJ_SIM_MATH2(name) RJ_SIM_MATH_OF(name, RJ_SIM_TWO, x, y)

RJ_SIM_MATH(acos)
RJ_SIM_MATH(acosh)
RJ_SIM_MATH(asin)
RJ_SIM_MATH(asinh)
RJ_SIM_MATH(atan)
RJ_SIM_MATH(atanh)
RJ_SIM_MATH(cbrt)
RJ_SIM_MATH(ceil)
RJ_SIM_MATH(cos)
RJ_SIM_MATH(cosh)
RJ_SIM_MATH(erf)
RJ_SIM_MATH(erfc)
RJ_SIM_MATH(exp)
RJ_SIM_MATH(exp10)
RJ_SIM_MATH(exp2)
RJ_SIM_MATH(expm1)
RJ_SIM_MATH(fabs)
RJ_SIM_MATH(floor)
RJ_SIM_MATH(lgamma)
RJ_SIM_MATH(log)
RJ_SIM_MATH(log10)
RJ_SIM_MATH(log1p)
RJ_SIM_MATH(log2)
RJ_SIM_MATH(nearbyint)
RJ_SIM_MATH(rint)
RJ_SIM_MATH(round)
RJ_SIM_MATH(sin)
RJ_SIM_MATH(sinh)
RJ_SIM_MATH(sqrt)
RJ_SIM_MATH(tan)
RJ_SIM_MATH(tanh)
RJ_SIM_MATH(tgamma)
RJ_SIM_MATH(trunc)
RJ_SIM_MATH2(atan2)
RJ_SIM_MATH2(copysign)
RJ_SIM_MATH2(fmax)
RJ_SIM_MATH2(fmin)
RJ_SIM_MATH2(fmod)
RJ_SIM_MATH2(hypot)
RJ_SIM_MATH2(pow)
RJ_SIM_MATH2(remainder)
RJ_SIM_MATH_OF(fma, RJ_SIM_THREE, x, y, z)

#undef RJ_SIM_MATH2
#undef RJ_SIM_MATH
#undef RJ_SIM_THREE
#undef RJ_SIM_TWO
#undef RJ_SIM_ONE
#undef RJ_SIM_MATH_OF

RJ_FN float pow(float x, int power) { return powf(x, static_cast<float>(power)); }
RJ_FN double pow(double x, int power) { return pow(x, static_cast<double>(power)); }
RJ_FN float ldexpf(float x, int power) { return __builtin_ldexpf(x, power); }
RJ_FN float ldexp(float x, int power) { return ldexpf(x, power); }
RJ_FN double ldexp(double x, int power) { return __builtin_ldexp(x, power); }
RJ_FN float rsqrtf(float x) { return 1 / sqrtf(x); }
RJ_FN float rsqrt(float x) { return rsqrtf(x); }
RJ_FN double rsqrt(double x) { return 1 / sqrt(x); }
RJ_FN long lrintf(float x) { return static_cast<long>(rintf(x)); }
RJ_FN long lroundf(float x) { return static_cast<long>(roundf(x)); }

// The results are stored here, where the simulator checks the access, and not by the host's library.
RJ_FN void sincosf(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }
RJ_FN void sincos(double x, double* sine, double* cosine) { *sine = sin(x), *cosine = cos(x); }

RJ_FN bool isnan(double x) { return __builtin_isnan(x); }
RJ_FN bool isinf(double x) { return __builtin_isinf(x); }
RJ_FN bool isfinite(double x) { return __builtin_isfinite(x); }
RJ_FN bool signbit(double x) { return __builtin_signbit(x); }

RJ_FN int abs(int x) { return x < 0 ? -x : x; }
RJ_FN long abs(long x) { return x < 0 ? -x : x; }
RJ_FN long long abs(long long x) { return x < 0 ? -x : x; }
RJ_FN long long llabs(long long x) { return abs(x); }
RJ_FN float abs(float x) { return fabs(x); }
RJ_FN double abs(double x) { return fabs(x); }

template <class A, class B>
RJ_FN auto min(A a, B b) {
  using T = decltype(a + b);
  return T(a) < T(b) || T(b) != T(b) ? T(a) : T(b);
}

template <class A, class B>
RJ_FN auto max(A a, B b) {
  using T = decltype(a + b);
  return T(a) > T(b) || T(b) != T(b) ? T(a) : T(b);
}

RJ_FN float __cosf(float x) { return cosf(x); }
RJ_FN float __exp10f(float x) { return exp10f(x); }
RJ_FN float __expf(float x) { return expf(x); }
RJ_FN float __log10f(float x) { return log10f(x); }
RJ_FN float __log2f(float x) { return log2f(x); }
RJ_FN float __logf(float x) { return logf(x); }
RJ_FN float __powf(float x, float y) { return powf(x, y); }
RJ_FN float __sinf(float x) { return sinf(x); }
RJ_FN void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
RJ_FN float __tanf(float x) { return tanf(x); }
RJ_FN float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }
RJ_FN float __fdividef(float a, float b) { return a / b; }
RJ_FN float __fdiv_rn(float a, float b) { return a / b; }
RJ_FN float __frcp_rn(float x) { return 1 / x; }
RJ_FN float __frsqrt_rn(float x) { return static_cast<float>(rsqrt(double{x})); }
RJ_FN float __fsqrt_rn(float x) { return sqrtf(x); }
RJ_FN float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
// Out of line, so that they are never fused with a neighbour.
__attribute__((noinline)) inline float __fmul_rn(float a, float b) { return a * b; }
__attribute__((noinline)) inline float __fadd_rn(float a, float b) { return a + b; }
RJ_FN float __fsub_rn(float a, float b) { return __fadd_rn(a, -b); }

RJ_FN int __float2int_rn(float x) { return static_cast<int>(rintf(x)); }
RJ_FN int __float2int_rz(float x) { return static_cast<int>(x); }
RJ_FN int __float2int_rd(float x) { return static_cast<int>(floorf(x)); }
RJ_FN int __float2int_ru(float x) { return static_cast<int>(ceilf(x)); }
RJ_FN float __int2float_rn(int x) { return static_cast<float>(x); }
RJ_FN float __uint2float_rn(unsigned x) { return static_cast<float>(x); }
