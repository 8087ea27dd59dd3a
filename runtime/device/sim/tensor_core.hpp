// The arithmetic and the register layouts that mma and wgmma share.
//
// Counted in bytes, the layouts are the same for every type. Lane 4g + t holds bytes 4t to 4t + 3 of a 16-byte piece
// of row g of A, or of column g of B. A's registers are the pieces of rows 0-7 and of rows 8-15, then the same for the
// second 16 bytes. The lane's sums are columns 2t and 2t + 1 of row g, then of row g + 8.
//
// Products are exact, and are summed in f32 with rounding to nearest. The hardware's sums differ in the last bits.
#pragma once

#include <array>

#include "runtime/device/sim/machine.hpp"

namespace rudajit::sim {

/// The registers of a warp.
using Fragment = std::array<Words, warp_size>;

/// The 32 bytes of one row of A or one column of B.
using Line = std::array<u32, 8>;

class TensorCore {
 public:
  TensorCore(Operand a_type, const Fragment& a);

  /// Adds the product with 8 columns.
  void accumulate(Operand b_type, const std::array<Line, 8>& columns, Fragment& sums) const;

 private:
  std::array<std::array<float, 32>, 16> rows_;
};

}  // namespace rudajit::sim
