// The parts of the ABIs of DLPack 1.3 and of NumPy's array interface that the module uses, so that it builds without
// the headers of either.
#pragma once

#include <Python.h>

#include <cstdint>

#include "rudajit/dlpack.h"

namespace rudajit::python {

struct DlpackVersion {
  std::uint32_t major;
  std::uint32_t minor;
};

/// DLManagedTensorVersioned, in a capsule named "dltensor_versioned". One named "dltensor" starts with a bare tensor.
struct ManagedTensor {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t copied = 2;

  DlpackVersion version;
  void* manager;
  void (*deleter)(ManagedTensor* self);
  std::uint64_t flags;
  rudajit_tensor tensor;
};

/// DLPackExchangeAPI, in a capsule on the array's type. Each function returns 0, or else has set an error.
struct ExchangeApi {
  using SetError = void (*)(void* context, const char* kind, const char* message);

  DlpackVersion version;
  const ExchangeApi* older;
  int (*allocate)(rudajit_tensor* prototype, ManagedTensor** out, void* context, SetError set_error);
  int (*managed_from_object)(void* object, ManagedTensor** out);
  int (*managed_to_object)(ManagedTensor* tensor, void** object);
  int (*view_of_object)(void* object, rudajit_tensor* out);  ///< may be null
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

/// PyArrayInterface, in the capsule `__array_struct__`.
struct NumpyInterface {
  static constexpr int native_order = 0x200;
  static constexpr int writable = 0x400;

  int two;
  int rank;
  char kind;
  int element_bytes;
  int flags;
  const std::int64_t* shape;
  const std::int64_t* byte_strides;
  void* data;
};

}  // namespace rudajit::python
