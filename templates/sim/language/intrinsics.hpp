// CUDA's built-in functions of one thread. Its approximate ones are exact here.
#pragma once

#include "common/base.hpp"
#include "sim/language/vectors.hpp"

extern "C" {
void* memcpy(void* to, const void* from, size_t bytes);
void* memset(void* to, int value, size_t bytes);
}

#define RJ_SIM_MATH(name)                                         \
  RJ_FN float name##f(float x) { return __builtin_##name##f(x); } \
  RJ_FN float name(float x) { return __builtin_##name##f(x); }    \
  RJ_FN double name(double x) { return __builtin_##name(x); }

RJ_SIM_MATH(ceil)
RJ_SIM_MATH(exp)
RJ_SIM_MATH(exp2)
RJ_SIM_MATH(fabs)
RJ_SIM_MATH(floor)
RJ_SIM_MATH(log)
RJ_SIM_MATH(log2)
RJ_SIM_MATH(rint)
RJ_SIM_MATH(round)
RJ_SIM_MATH(sqrt)
RJ_SIM_MATH(tanh)
RJ_SIM_MATH(trunc)

#undef RJ_SIM_MATH

RJ_FN float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
RJ_FN double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
RJ_FN float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
RJ_FN float fminf(float a, float b) { return __builtin_fminf(a, b); }
RJ_FN float copysignf(float size, float sign) { return __builtin_copysignf(size, sign); }
RJ_FN float rsqrtf(float x) { return 1 / sqrtf(x); }
RJ_FN float __expf(float x) { return expf(x); }
RJ_FN float __logf(float x) { return logf(x); }
RJ_FN float __fdividef(float a, float b) { return a / b; }
RJ_FN float __frcp_rn(float x) { return 1 / x; }
RJ_FN float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
// Out of line, so that they are never fused with a neighbour.
__attribute__((noinline)) inline float __fmul_rn(float a, float b) { return a * b; }
__attribute__((noinline)) inline float __fadd_rn(float a, float b) { return a + b; }
RJ_FN bool isnan(double x) { return __builtin_isnan(x); }
RJ_FN bool isinf(double x) { return __builtin_isinf(x); }
RJ_FN bool isfinite(double x) { return __builtin_isfinite(x); }

RJ_FN int __float2int_rn(float x) { return static_cast<int>(rintf(x)); }
RJ_FN int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
RJ_FN unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
RJ_FN float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
RJ_FN float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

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

RJ_FN int abs(int x) { return x < 0 ? -x : x; }
RJ_FN int __popc(unsigned x) { return __builtin_popcount(x); }
RJ_FN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
RJ_FN int __clz(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }
RJ_FN int __ffs(int x) { return __builtin_ffs(x); }
RJ_FN unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
RJ_FN unsigned __umulhi(unsigned a, unsigned b) { return (rudajit::u64{a} * b) >> 32; }

RJ_FN unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (rudajit::u64{high} << 32 | low) >> (shift % 32);
}

RJ_FN unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (rudajit::u64{high} << 32 | low) << (shift % 32) >> 32;
}

RJ_FN unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const auto pick = [bytes = rudajit::u64{high} << 32 | low, selectors](int i) {
    return static_cast<unsigned>((bytes >> 8 * ((selectors >> 4 * i) & 7)) & 255) << 8 * i;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

#define RJ_SIM_DP4A(T, Byte)                                                                      \
  RJ_FN T __dp4a(T a, T b, T sum) {                                                               \
    const auto term = [=](int shift) -> unsigned { return Byte(a >> shift) * Byte(b >> shift); }; \
    return static_cast<T>(sum + term(0) + term(8) + term(16) + term(24));                         \
  }

RJ_SIM_DP4A(int, rudajit::i8)
RJ_SIM_DP4A(unsigned, rudajit::u8)

#undef RJ_SIM_DP4A

// Loads and stores that differ only in how they use the caches.
#define RJ_SIM_LOAD(name)       \
  template <class T>            \
  RJ_FN T name(const T* from) { \
    return *from;               \
  }
#define RJ_SIM_STORE(name)                 \
  template <class T>                       \
  RJ_FN void name(T* to, const T& value) { \
    *to = value;                           \
  }

RJ_SIM_LOAD(__ldg)
RJ_SIM_LOAD(__ldca)
RJ_SIM_LOAD(__ldcg)
RJ_SIM_LOAD(__ldcs)
RJ_SIM_STORE(__stcg)
RJ_SIM_STORE(__stcs)

#undef RJ_SIM_LOAD
#undef RJ_SIM_STORE
