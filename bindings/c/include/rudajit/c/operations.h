// The C API's operations on GGUF weights. Each runs on its weight's device, where all its tensors must live.
// Options may be null, and a zeroed struct holds the defaults.
#pragma once

#include "rudajit/c/weight.h"

// NOLINTBEGIN(modernize-*): C
enum { RUDAJIT_EXACT = 0, RUDAJIT_FAST = 1 };

typedef struct rudajit_matmul_options {
  int32_t precision;
  const rudajit_tensor* bias;         ///< N values, added to each row of the result
  const rudajit_weight* bias_weight;  ///< or these
  void* stream;
} rudajit_matmul_options;

/// x of [..., K] by w of [N, K] gives out of [..., N], which has x's type.
RUDAJIT_C rudajit_status rudajit_matmul(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* out,
                                        const rudajit_matmul_options* options);

/// Writes w's values to out, which has w's shape.
RUDAJIT_C rudajit_status rudajit_dequantize(const rudajit_weight* w, const rudajit_tensor* out, void* stream);
// NOLINTEND(modernize-*)
