// The arithmetic and the register layouts that mma and wgmma share.
//
// Lane 4g + t holds elements 2t and 2t + 1 of each 8 along row g of A, or along column g of B. A's registers are the
// first 8 of rows 0-7 and of rows 8-15, then the second 8 of each. The lane's sums are columns 2t and 2t + 1 of row g,
// then of row g + 8.
//
// Products are exact, and are summed in f32 with rounding to nearest. The hardware's sums differ in the last bits.
#pragma once

#include <array>

#include "runtime/device/sim/machine.hpp"

namespace rudajit::sim {

/// The 16 elements of one row of A or one column of B.
using Line = std::array<u32, 8>;

class TensorCore {
 public:
  TensorCore(Element type, const std::array<Words, warp_size>& a);

  /// Adds the product with 8 columns.
  void accumulate(const std::array<Line, 8>& columns, std::array<Floats, warp_size>& sums) const;

 private:
  [[nodiscard]] float widen(const Line& line, int k) const;

  const float* f16_values_;  ///< null for bf16
  std::array<std::array<float, 16>, 16> rows_{};
};

}  // namespace rudajit::sim
