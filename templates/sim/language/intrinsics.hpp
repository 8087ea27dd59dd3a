// CUDA's built-in functions of one thread, but for its math library.
#pragma once

#include "common/base.hpp"
#include "sim/language/vectors.hpp"

extern "C" {
void* memcpy(void* to, const void* from, size_t bytes);
void* memset(void* to, int value, size_t bytes);
}

RJ_FN int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
RJ_FN unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
RJ_FN float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
RJ_FN float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
RJ_FN long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
RJ_FN double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

RJ_FN int __popc(unsigned x) { return __builtin_popcount(x); }
RJ_FN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
RJ_FN int __clz(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }
RJ_FN int __clzll(unsigned long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
RJ_FN int __ffs(int x) { return __builtin_ffs(x); }
RJ_FN int __ffsll(long long x) { return __builtin_ffsll(x); }
RJ_FN unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
RJ_FN int __mulhi(int a, int b) { return static_cast<int>((rudajit::i64{a} * b) >> 32); }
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
