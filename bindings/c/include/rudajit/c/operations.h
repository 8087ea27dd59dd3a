// The C API's operations on GGUF weights. Each runs on its weight's device, where all its tensors must live.
// Options may be null, and a zeroed struct holds the defaults.
#pragma once

#include "rudajit/c/weight.h"

// NOLINTBEGIN(modernize-*): C
enum { RUDAJIT_EXACT = 0, RUDAJIT_FAST = 1 };
enum { RUDAJIT_MAX_OPERANDS = 4 };

typedef struct rudajit_epilogue {
  /// C++ that gives each result, such as "silu(y) * a[0]"; null for none. y is the sum plus the bias, and a[i] the
  /// matching element of operands[i]. It is compiled into the kernel: never take it from a stranger.
  const char* expression;
  const rudajit_tensor* operands;  ///< they broadcast to out's shape; one may be out itself
  size_t operand_count;
} rudajit_epilogue;

typedef struct rudajit_matmul_options {
  int32_t precision;
  const rudajit_tensor* bias;         ///< N values, added to each row of the result
  const rudajit_weight* bias_weight;  ///< or these
  rudajit_epilogue epilogue;
  void* stream;
} rudajit_matmul_options;

typedef struct rudajit_selected_options {
  int32_t precision;
  rudajit_epilogue epilogue;
  /// An index out of range makes its row of out NaN, and the call gives RUDAJIT_INDEX_ERROR; on a GPU,
  /// rudajit_synchronize does. If this names a word in the device's memory, that is set to 1 instead.
  int32_t* status;
  void* stream;
} rudajit_selected_options;

typedef struct rudajit_gather_options {
  int32_t* status;  ///< as for rudajit_matmul_selected
  void* stream;
} rudajit_gather_options;

/// x of [..., K] by w of [N, K] gives out of [..., N], which has x's type.
RUDAJIT_C rudajit_status rudajit_matmul(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* out,
                                        const rudajit_matmul_options* options);

/// x of [T, I, K], w of [E, N, K] and int32 or int64 indices of [T, S] give out of [T, S, N], which has x's type:
/// out[t, s] is x[t, s % I] by w[indices[t, s]].
RUDAJIT_C rudajit_status rudajit_matmul_selected(const rudajit_tensor* x, const rudajit_weight* w,
                                                 const rudajit_tensor* indices, const rudajit_tensor* out,
                                                 const rudajit_selected_options* options);

/// Writes the rows of w of [N, K] that int32 or int64 indices of [...] name to out of [..., K].
RUDAJIT_C rudajit_status rudajit_gather(const rudajit_weight* w, const rudajit_tensor* indices,
                                        const rudajit_tensor* out, const rudajit_gather_options* options);

/// x of [..., K] and a weight of one row of K values give out of x's shape and type. It may be x itself.
RUDAJIT_C rudajit_status rudajit_add(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* out,
                                     void* stream);
RUDAJIT_C rudajit_status rudajit_multiply(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* out,
                                          void* stream);

/// Writes w's values to out, which has w's shape.
RUDAJIT_C rudajit_status rudajit_dequantize(const rudajit_weight* w, const rudajit_tensor* out, void* stream);
// NOLINTEND(modernize-*)
