// The exponential of one real or complex number, for matrices of order 1.
#pragma once

#include "common/matrix_exp/number.hpp"

namespace rudajit::expm {

/// `value` - `count` * (`period` + `tail`), where the period's bits that a float drops are still counted.
template <class Real>
RJ_FN Real reduce(Real value, Real count, double period, double tail) {
  using Float = typename Math<Real>::Float;
  const auto high = static_cast<Float>(period);
  return value - count * high - count * static_cast<Float>(period - high + tail);
}

/// exp(z) = 2^doublings i^turns exp(rest), with a rest small enough for Taylor's series.
template <class Real, int Parts>
RJ_FN Number<Real, Parts> scalar_exp(Number<Real, Parts> z) {
  using M = Math<Real>;
  using Float = typename M::Float;
  constexpr double ln_2 = 0.6931471805599453;  // NOLINT(modernize-use-std-numbers)
  constexpr double quarter_turn = 1.5707963267948966;
  constexpr int degree = Parts == 1 ? (M::wide ? 13 : 7) : (M::wide ? 17 : 10);

  // Far enough to overflow, and to underflow, whatever the rest.
  const Real x = M::clamp(z.part[0], M::wide ? 1400 : 170);
  const Real doublings = M::nearest(x * static_cast<Float>(1 / ln_2));
  z.part[0] = reduce(x, doublings, ln_2, 2.3190468138462996e-17);
  Real turns{};
  if constexpr (Parts == 2) {
    turns = M::nearest(z.part[1] * static_cast<Float>(1 / quarter_turn));
    // An angle too large to reduce has lost its meaning in rounding, but must leave the modulus right.
    z.part[1] = M::clamp(reduce(z.part[1], turns, quarter_turn, 6.123233995736766e-17), 1);
  }

  Number<Real, Parts> sum{};
  static_for<degree + 1>([&](auto step) RJ_LAMBDA {
    constexpr double factorial = [](int k) {
      double product = 1;
      for (; k > 1; --k) product *= k;
      return product;
    }(degree - decltype(step)::value);
    Number<Real, Parts> next{{M::all(static_cast<Float>(1 / factorial))}};
    multiply_add(next, sum, z);
    sum = next;
  });

  if constexpr (Parts == 2) {
    const Real quadrant = turns - 4 * M::nearest(turns * Float{0.25});  // -2 to 2
    const auto odd = quadrant * quadrant == 1;
    const Real sign = odd ? quadrant : (quadrant == 0 ? M::all(1) : M::all(-1));
    sum = {{sign * (odd ? -sum.part[1] : sum.part[0]), sign * (odd ? sum.part[0] : sum.part[1])}};
  }
  const Real half = M::nearest(doublings * Float{0.5});
  scale_by(sum, M::two_to(half));
  scale_by(sum, M::two_to(doublings - half));
  return sum;
}

}  // namespace rudajit::expm
