// Rounds a block of f32 values to integers from -Most to Most, with one scale.
#pragma once

#include "host/simd.hpp"

namespace rudajit::host {

/// The larger magnitude, as bits. So compared, a NaN is larger than every number.
RJ_FN Ints larger_magnitude(Ints magnitudes, Floats values) {
  return __builtin_elementwise_max(magnitudes, as<Ints>(values) & 0x7fffffff);
}

/// Scalar is float for one block, or Floats for a block in each lane.
template <int Most, class Scalar>
struct Rounding {
  Rounding() = default;

  /// Infinity and NaN reach the results as a scale that is NaN.
  explicit RJ_FN Rounding(Scalar largest)
      : scale(largest / Most + largest * 0),
        boost(largest < 0x1p-100F ? Scalar{} + 0x1p64F : Scalar{} + 1),
        factor(largest > 0 ? Most / (largest * boost) : Scalar{}) {}

  RJ_FN Words operator()(Floats values) const {
    // Adding this leaves the nearest integer in the low bits.
    constexpr float rounder = 0x1.8p23F;
    return as<Words>(values * boost * factor + rounder) - as<u32>(rounder);
  }

  [[nodiscard]] RJ_FN Rounding<Most, float> of_lane(int lane) const {
    Rounding<Most, float> one;
    one.scale = scale[lane];
    one.boost = boost[lane];
    one.factor = factor[lane];
    return one;
  }

  Scalar scale;
  Scalar boost;  ///< the reciprocal of a tiny number would overflow, so such a block is scaled up first
  Scalar factor;
};

}  // namespace rudajit::host
