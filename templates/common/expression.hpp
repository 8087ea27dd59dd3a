// The functions that a user's expression can call, alike on every device.
#pragma once

#include "common/base.hpp"

// A constant index past an array's end is a mistake, not a matter for a warning.
#ifdef __CUDACC_RTC__
#pragma nv_diag_error 175
#elif defined(__clang__)
#pragma clang diagnostic error "-Warray-bounds"
#endif

namespace rudajit::expression {

/// A NaN wins, as in NumPy.
template <class A, class B>
RJ_FN auto min(A a, B b) {
  using T = decltype(a + b);
  return T(b) < T(a) || b != b ? T(b) : T(a);  // NOLINT(misc-redundant-expression)
}

template <class A, class B>
RJ_FN auto max(A a, B b) {
  using T = decltype(a + b);
  return T(b) > T(a) || b != b ? T(b) : T(a);  // NOLINT(misc-redundant-expression)
}

template <class T, class Low, class High>
RJ_FN auto clamp(T x, Low low, High high) {
  return min(max(x, low), high);
}

template <class T>
RJ_FN bool isnan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

#ifdef __CUDACC_RTC__
#define RJ_LIBM(name) ::name
#else
#define RJ_LIBM(name) __builtin_##name
#endif

// Each works in double if an argument is one, and else in float.
#define RJ_MATH(name)                                             \
  template <class... T>                                           \
  RJ_FN auto name(T... x) {                                       \
    if constexpr (same_type<decltype((1.0F + ... + x)), float>) { \
      return RJ_LIBM(name##f)(static_cast<float>(x)...);          \
    } else {                                                      \
      return RJ_LIBM(name)(static_cast<double>(x)...);            \
    }                                                             \
  }

RJ_MATH(ceil)
RJ_MATH(copysign)
RJ_MATH(cos)
RJ_MATH(erf)
RJ_MATH(exp)
RJ_MATH(exp2)
RJ_MATH(expm1)
RJ_MATH(fabs)
RJ_MATH(floor)
RJ_MATH(fma)
RJ_MATH(fmax)
RJ_MATH(fmin)
RJ_MATH(fmod)
RJ_MATH(hypot)
RJ_MATH(log)
RJ_MATH(log1p)
RJ_MATH(log2)
RJ_MATH(pow)
RJ_MATH(rint)
RJ_MATH(round)
RJ_MATH(sin)
RJ_MATH(sqrt)
RJ_MATH(tanh)
RJ_MATH(trunc)

#undef RJ_MATH
#undef RJ_LIBM

template <class T>
RJ_FN auto abs(T x) {
  if constexpr (same_type<T, float> || same_type<T, double>) {
    return fabs(x);
  } else {
    return x > 0 ? +x : -x;
  }
}

}  // namespace rudajit::expression
