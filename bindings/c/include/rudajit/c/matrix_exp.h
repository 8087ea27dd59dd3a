// The C API's exponential of each matrix of a batch.
#pragma once

#include "rudajit/c/base.h"

// NOLINTBEGIN(modernize-*): C
/// A zeroed struct holds the defaults.
typedef struct rudajit_matrix_exp_options {
  const rudajit_tensor* imag;      ///< for complex matrices as two planes of one real type
  const rudajit_tensor* out_imag;  ///< given with `imag`, and only then
  const char* compute;             ///< "float32" or "float64"; by default float64 only for float64 and complex128
  void* stream;
} rudajit_matrix_exp_options;

/// `a` is [..., n, n]. `out` has its shape and type, and may be the same view. A null device is the one that `a` is on.
/// Options may be null.
RUDAJIT_C rudajit_status rudajit_matrix_exp(const rudajit_device* device, const rudajit_tensor* a,
                                            const rudajit_tensor* out, const rudajit_matrix_exp_options* options);
// NOLINTEND(modernize-*)
