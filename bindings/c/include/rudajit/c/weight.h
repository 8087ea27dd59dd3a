// The C API's packed weights.
#pragma once

#include "rudajit/c/base.h"

// NOLINTBEGIN(modernize-*): C
typedef struct rudajit_weight rudajit_weight;

/// Packs a copy of `blocks`: host memory, laid out as in a GGUF file. `format` is a name such as "q4_k", and the shape
/// is in NumPy's order. A null device is the CPU.
RUDAJIT_C rudajit_status rudajit_weight_create(const void* blocks, size_t bytes, const char* format,
                                               const int64_t* shape, int32_t ndim, int32_t big_endian,
                                               const rudajit_device* device, rudajit_weight** weight);
RUDAJIT_C void rudajit_weight_free(rudajit_weight* weight);

/// Its pointers are valid as long as the handle is.
typedef struct rudajit_weight_info {
  const char* format;
  int32_t ndim;
  const int64_t* shape;
  size_t nbytes;  ///< on the device
  size_t file_bytes;
  int32_t big_endian;
  const rudajit_device* device;
} rudajit_weight_info;

RUDAJIT_C rudajit_status rudajit_weight_describe(const rudajit_weight* weight, rudajit_weight_info* info);

/// Writes the file's layout again, to file_bytes of the device's memory.
RUDAJIT_C rudajit_status rudajit_weight_blocks(const rudajit_weight* weight, void* out, size_t bytes, void* stream);

/// Each gives a new handle: for another device; for positions `first` to `end - 1` of the first axis; for one position.
RUDAJIT_C rudajit_status rudajit_weight_to(const rudajit_weight* weight, const rudajit_device* device,
                                           rudajit_weight** result);
RUDAJIT_C rudajit_status rudajit_weight_slice(const rudajit_weight* weight, int64_t first, int64_t end,
                                              rudajit_weight** result);
RUDAJIT_C rudajit_status rudajit_weight_at(const rudajit_weight* weight, int64_t index, rudajit_weight** result);
// NOLINTEND(modernize-*)
