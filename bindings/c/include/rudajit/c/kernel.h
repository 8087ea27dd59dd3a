// The C API's kernels of your own.
#pragma once

#include "rudajit/c/base.h"

// NOLINTBEGIN(modernize-*): C
typedef struct rudajit_kernel rudajit_kernel;

/// `entry` names a __global__ function; null, the only one. Quoted includes are read from `folder`; null, the current
/// one.
RUDAJIT_C rudajit_status rudajit_kernel_create(const char* source, const char* entry, const char* folder,
                                               rudajit_kernel** kernel);
RUDAJIT_C rudajit_status rudajit_kernel_from_file(const char* path, const char* entry, rudajit_kernel** kernel);
RUDAJIT_C void rudajit_kernel_free(rudajit_kernel* kernel);

/// A value as the command line takes it: "128", "true", "0.5f", "float16", "q4_k", "[1, 2]".
/// printf's %.9g keeps every bit of a float, and %.17e of a double.
typedef struct rudajit_comptime {
  const char* name;
  const char* value;
} rudajit_comptime;

/// Gives a new handle. Nothing is compiled before the first launch.
RUDAJIT_C rudajit_status rudajit_kernel_specialize(const rudajit_kernel* kernel, const rudajit_comptime* values,
                                                   size_t count, rudajit_kernel** result);

enum {
  RUDAJIT_ARGUMENT_INT,
  RUDAJIT_ARGUMENT_UINT,
  RUDAJIT_ARGUMENT_FLOAT,
  RUDAJIT_ARGUMENT_TENSOR,
  RUDAJIT_ARGUMENT_ADDRESS
};

/// `kind` says which field counts. It is converted to the type that the kernel declares, if it fits.
typedef struct rudajit_argument {
  int32_t kind;
  int64_t integer;  ///< cast, for RUDAJIT_ARGUMENT_UINT
  double real;
  const rudajit_tensor* tensor;
  const void* address;  ///< on the device, or null
} rudajit_argument;

typedef struct rudajit_launch_options {
  int64_t grid[3];
  int64_t block[3];
  int64_t shared_bytes;
  void* stream;
} rudajit_launch_options;

RUDAJIT_C rudajit_status rudajit_kernel_launch(const rudajit_kernel* kernel, const rudajit_device* device,
                                               const rudajit_argument* arguments, size_t count,
                                               const rudajit_launch_options* options);
// NOLINTEND(modernize-*)
