// What every template needs, since templates include no system header.
#pragma once

// RJ_FN marks code that serves every target; RJ_TABLE marks a constant array that such code indexes at run time.
#ifdef __CUDACC_RTC__
#define RJ_FN __device__ __forceinline__
#define RJ_TABLE __device__ constexpr
#define RJ_UNROLL _Pragma("unroll")
#define RJ_LOOP _Pragma("unroll 1")
#else
#define RJ_FN inline __attribute__((always_inline))
#define RJ_TABLE inline constexpr
#ifdef __clang__
#define RJ_UNROLL _Pragma("unroll")
#define RJ_LOOP _Pragma("nounroll")
#else
#define RJ_UNROLL
#define RJ_LOOP
#endif
#endif

namespace rudajit {

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned int;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;

template <class A, class B>
inline constexpr bool same_type = false;
template <class A>
inline constexpr bool same_type<A, A> = true;

template <class T>
RJ_FN constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
RJ_FN constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T, class U>
RJ_FN constexpr T divide_up(T value, U divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T, class U>
RJ_FN constexpr T round_up(T value, U multiple) {
  return divide_up(value, multiple) * multiple;
}

template <class To, class From>
RJ_FN To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#ifdef __CUDACC_RTC__
  memcpy(&to, &from, sizeof to);
#else
  __builtin_memcpy(&to, &from, sizeof to);
#endif
  return to;
}

/// A loop index that is a constant expression.
template <int Value>
struct Constant {
  static constexpr int value = Value;
  RJ_FN constexpr operator int() const { return Value; }  // NOLINT(google-explicit-constructor)
};

template <int Count, int First = 0, class Body>
RJ_FN void static_for(const Body& body) {
  if constexpr (Count == 1) {
    body(Constant<First>{});
  } else if constexpr (Count > 1) {
    static_for<Count / 2, First>(body);
    static_for<Count - Count / 2, First + Count / 2>(body);
  }
}

}  // namespace rudajit
