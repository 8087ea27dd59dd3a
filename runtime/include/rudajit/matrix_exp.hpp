// The exponential of each matrix of a batch.
#pragma once

#include <optional>

#include "rudajit/device.hpp"
#include "rudajit/tensor.hpp"

namespace RUDAJIT_API rudajit {

struct MatrixExpOptions {
  /// What the arithmetic is done in: float32 or float64. By default float64 for float64 and complex128, else float32.
  std::optional<DType> compute{};
  Stream stream{};
};

/// `a` is [..., n, n] of a real or complex floating-point type. `out` has its shape and type, and may be the same view.
/// For n > 1, a matrix with an entry that is not finite gives NaN throughout.
void matrix_exp(Device device, const TensorView& a, const TensorView& out, const MatrixExpOptions& options = {});

/// The same for complex matrices as two planes of one real type.
void matrix_exp(Device device, const TensorView& a, const TensorView& imag, const TensorView& out,
                const TensorView& out_imag, const MatrixExpOptions& options = {});

}  // namespace RUDAJIT_API rudajit
