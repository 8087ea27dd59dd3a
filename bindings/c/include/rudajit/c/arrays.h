// The C API's flip, scan and run-length encoding, as in rudajit/arrays.hpp. A null device means the one that x is on.
// Options may be null, and a zeroed struct holds the defaults.
#pragma once

#include "rudajit/c/base.h"

// NOLINTBEGIN(modernize-*): C
/// Reverses x along the axes, of which negative ones count from the last. out has x's shape and type.
RUDAJIT_C rudajit_status rudajit_flip(const rudajit_device* device, const rudajit_tensor* x, const int* axes,
                                      size_t axis_count, const rudajit_tensor* out, void* stream);

enum { RUDAJIT_NO_SCALAR = 0, RUDAJIT_SIGNED_SCALAR = 1, RUDAJIT_UNSIGNED_SCALAR = 2, RUDAJIT_FLOAT_SCALAR = 3 };

/// A number, or none. The kind says which members count.
typedef struct rudajit_scalar {
  int32_t kind;
  int64_t signed_value;
  uint64_t unsigned_value;
  double real;
  double imag;
} rudajit_scalar;

typedef struct rudajit_scan_options {
  const char* op;  ///< "sum" (or null), "product", "min", "max", or an associative C++ expression in a and b
  int32_t exclusive;
  rudajit_scalar initial;
  void* stream;
} rudajit_scan_options;

/// Running results along one axis. out has x's shape and type.
RUDAJIT_C rudajit_status rudajit_scan(const rudajit_device* device, const rudajit_tensor* x, int axis,
                                      const rudajit_tensor* out, const rudajit_scan_options* options);

/// Room for as many runs as the input has elements or records.
typedef struct rudajit_runs {
  const rudajit_tensor* values;   ///< with the input's shape and type
  const rudajit_tensor* offsets;  ///< uint64 or int64, as are the others
  const rudajit_tensor* lengths;
  const rudajit_tensor* count;  ///< one element, on the device like the rest
} rudajit_runs;

typedef struct rudajit_run_length_options {
  const char* equal;  ///< a C++ expression in a and b; null for == on every field
  int32_t nontrivial;
  void* stream;
} rudajit_run_length_options;

/// Finds the runs of equal neighbours along the first axis. Any further axes are the fields of a record.
RUDAJIT_C rudajit_status rudajit_run_length_encode(const rudajit_device* device, const rudajit_tensor* x,
                                                   const rudajit_runs* out, const rudajit_run_length_options* options);
// NOLINTEND(modernize-*)
