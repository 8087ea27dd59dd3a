// An array as DLPack describes it. Each struct has the layout of its namesake in dlpack.h, so a pointer to a DLTensor
// may be cast to one to a rudajit_tensor.
#pragma once

// NOLINTBEGIN(modernize-*): C
#include <stdint.h>

enum { RUDAJIT_CPU = 1, RUDAJIT_CUDA = 2, RUDAJIT_CUDA_HOST = 3, RUDAJIT_CUDA_MANAGED = 13 };

/// DLDevice.
typedef struct rudajit_place {
  int32_t type;
  int32_t id;
} rudajit_place;

enum {
  RUDAJIT_INT = 0,
  RUDAJIT_UINT = 1,
  RUDAJIT_FLOAT = 2,
  RUDAJIT_BFLOAT = 4,
  RUDAJIT_COMPLEX = 5,
  RUDAJIT_BOOL = 6,
  RUDAJIT_FLOAT8_E4M3FN = 10,
  RUDAJIT_FLOAT8_E5M2 = 12,
};

/// DLDataType. float32 is {RUDAJIT_FLOAT, 32, 1}.
typedef struct rudajit_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} rudajit_dtype;

/// DLTensor.
typedef struct rudajit_tensor {
  void* data;
  rudajit_place device;
  int32_t ndim;
  rudajit_dtype dtype;
  const int64_t* shape;
  const int64_t* strides;  ///< in elements; null for row-major and contiguous
  uint64_t byte_offset;
} rudajit_tensor;
// NOLINTEND(modernize-*)
