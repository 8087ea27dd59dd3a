// Real and complex arithmetic, alike on a float and on a vector of floats.
#pragma once

#include "common/base.hpp"

#define RJ_PRAGMA(text) _Pragma(#text)
#define RJ_UNROLL_BY(count) RJ_PRAGMA(unroll(count))
#ifdef __CUDACC_RTC__
#define RJ_LAMBDA
#else
#define RJ_LAMBDA __attribute__((always_inline))
#endif

namespace rudajit::expm {

/// `Real` is float, double or a vector of either.
template <class Real>
struct Traits {
  using Float = decltype(+Real{}[0]);
  using Bits = decltype(Real{} < Real{});  // NOLINT(misc-redundant-expression)
};
template <>
struct Traits<float> {
  using Float = float;
  using Bits = i32;
};
template <>
struct Traits<double> {
  using Float = double;
  using Bits = i64;
};

template <class Real>
struct Math {
  using Float = typename Traits<Real>::Float;
  using Bits = typename Traits<Real>::Bits;
  static constexpr bool wide = sizeof(Float) == 8;
  static constexpr int fraction_bits = wide ? 52 : 23;
  static constexpr int bias = wide ? 1023 : 127;
  /// From here to twice this, floats are the integers.
  static constexpr Float integers = wide ? 0x1p52 : 0x1p23;

  static RJ_FN Real all(Float value) { return value - Real{}; }
  static RJ_FN Real least(Real a, Real b) { return a < b ? a : b; }
  static RJ_FN Real most(Real a, Real b) { return a > b ? a : b; }
  /// A NaN stays one.
  static RJ_FN Real clamp(Real value, Float limit) { return most(all(-limit), least(all(limit), value)); }
  static RJ_FN Real magnitude(Real value) { return bits_as<Real>(bits_as<Bits>(value) & ~bits_as<Bits>(all(-0.0))); }
  static RJ_FN Real nan() { return magnitude(bits_as<Real>(~Bits{})); }

  static RJ_FN Real nearest(Real value) { return (value + Float{1.5} * integers) - Float{1.5} * integers; }
  /// A whole number from `value` to `value` + 1.
  static RJ_FN Real whole_above(Real value) { return nearest(value + Float{0.5}); }

  /// For a whole exponent in the normal range.
  static RJ_FN Real two_to(Real exponent) {
    return bits_as<Real>(bits_as<Bits>(exponent + (integers + bias)) << fraction_bits);
  }

  /// At least log2(sqrt(squares)), and at most 0.05 more. Read as a number, a float's bits are a chord of its
  /// logarithm.
  static RJ_FN Real log_of_root(Real squares) {
    const Bits top = bits_as<Bits>(squares) >> (fraction_bits - 8) | bits_as<Bits>(all(integers));
    return (bits_as<Real>(top) - integers) * Float{1.0 / 512} + static_cast<Float>((0.091 - bias) / 2);
  }
};

template <class Real, int Parts>
struct Number {
  Real part[Parts];
};

template <class Real, int Parts>
RJ_FN void multiply_add(Number<Real, Parts>& sum, const Number<Real, Parts>& a, const Number<Real, Parts>& b) {
  sum.part[0] += a.part[0] * b.part[0];
  if constexpr (Parts == 2) {
    sum.part[1] += a.part[0] * b.part[1];
    sum.part[0] -= a.part[1] * b.part[1];
    sum.part[1] += a.part[1] * b.part[0];
  }
}

template <class Real, int Parts, class Factor>
RJ_FN void add_multiple(Number<Real, Parts>& sum, const Number<Real, Parts>& a, Factor factor) {
  RJ_UNROLL
  for (int p = 0; p < Parts; ++p) sum.part[p] += a.part[p] * factor;
}

template <class Real, int Parts>
RJ_FN void scale_by(Number<Real, Parts>& a, Real factor) {
  RJ_UNROLL
  for (int p = 0; p < Parts; ++p) a.part[p] *= factor;
}

template <class Real, int Parts>
RJ_FN Real sum_of_magnitudes(const Number<Real, Parts>& a) {
  const Real real = Math<Real>::magnitude(a.part[0]);
  return Parts == 1 ? real : real + Math<Real>::magnitude(a.part[Parts - 1]);
}

/// The two ways in which the threads or lanes that share a matrix combine their numbers.
template <bool Largest, class Real>
RJ_FN Real combine(Real a, Real b) {
  return Largest ? Math<Real>::most(a, b) : a + b;
}

/// A sum of squares in four chains, so that it does not wait for each term. `turn` must be known at compile time.
template <class Real>
struct Squares {
  RJ_FN void add(int turn, Real value) { chains[turn % 4] += value * value; }
  template <int Parts>
  RJ_FN void add(int turn, const Number<Real, Parts>& value) {
    RJ_UNROLL
    for (int p = 0; p < Parts; ++p) add(turn * Parts + p, value.part[p]);
  }
  [[nodiscard]] RJ_FN Real total() const { return (chains[0] + chains[1]) + (chains[2] + chains[3]); }

  Real chains[4] = {};
};

}  // namespace rudajit::expm
