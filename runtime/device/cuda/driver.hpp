// The CUDA Driver API, opened at run time.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>

#include "codegen/shared_library.hpp"
#include "codegen/target.hpp"
#include "common/signature.hpp"
#include "runtime/variant_table.hpp"

// One version number picks both the function's type and the symbol that the driver hands out, so they cannot differ.
#define RUDAJIT_DRIVER(member, name, version) \
  const Function<PFN_##name##_v##version> member { *this, #name, version }

namespace rudajit {

class Driver {
  template <class Pointer>
  class Function;

  /// A call throws Error if it fails.
  template <class... Arguments>
  class Function<CUresult (*)(Arguments...)> {
   public:
    Function(const Driver& driver, const char* name, int version)
        : unchecked(reinterpret_cast<decltype(unchecked)>(driver.address_of(name, version))),
          driver_(driver),
          name_(name) {}

    void operator()(Arguments... arguments) const {
      if (const CUresult result = unchecked(arguments...); result != CUDA_SUCCESS) driver_.fail(name_, result);
    }

    CUresult (*unchecked)(Arguments...);

   private:
    const Driver& driver_;
    const char* name_;
  };

  [[nodiscard]] void* address_of(const char* name, int version) const;
  [[noreturn]] void fail(const char* function, CUresult result) const;

  // The functions below are initialised from these.
  SharedLibrary library_;
  int version_;

 public:
  /// Opens and initialises the driver. Throws Error if it is missing, too old, or sees no GPU.
  explicit Driver(const std::string& library);

  [[nodiscard]] std::string path() const { return library_.path(); }
  /// The version of CUDA that the driver serves, such as "13.0".
  [[nodiscard]] std::string cuda_version() const;
  [[nodiscard]] int cuda_major() const { return version_ / 1000; }
  [[nodiscard]] int device_count() const;
  [[nodiscard]] CUdevice device_at(int ordinal) const;
  [[nodiscard]] int attribute(CUdevice device, CUdevice_attribute which) const;
  [[nodiscard]] Target target_of(CUdevice device) const;

  /// One loaded library serves every GPU.
  struct LoadedKernel {
    CUkernel handle = nullptr;
    Signature signature{};  ///< of a user's kernel
  };
  VariantTable<LoadedKernel> kernels;

  RUDAJIT_DRIVER(error_name, cuGetErrorName, 6000);
  RUDAJIT_DRIVER(error_string, cuGetErrorString, 6000);
  RUDAJIT_DRIVER(init, cuInit, 2000);
  RUDAJIT_DRIVER(get_device_count, cuDeviceGetCount, 2000);
  RUDAJIT_DRIVER(get_device, cuDeviceGet, 2000);
  RUDAJIT_DRIVER(get_device_name, cuDeviceGetName, 2000);
  RUDAJIT_DRIVER(get_device_attribute, cuDeviceGetAttribute, 2000);

  RUDAJIT_DRIVER(retain_primary_context, cuDevicePrimaryCtxRetain, 7000);
  RUDAJIT_DRIVER(get_context, cuCtxGetCurrent, 4000);
  RUDAJIT_DRIVER(set_context, cuCtxSetCurrent, 4000);
  RUDAJIT_DRIVER(push_context, cuCtxPushCurrent, 4000);
  RUDAJIT_DRIVER(pop_context, cuCtxPopCurrent, 4000);

  RUDAJIT_DRIVER(allocate, cuMemAlloc, 3020);
  RUDAJIT_DRIVER(allocate_on_host, cuMemHostAlloc, 2020);
  RUDAJIT_DRIVER(free, cuMemFree, 3020);
  RUDAJIT_DRIVER(copy_to_device, cuMemcpyHtoDAsync, 3020);
  RUDAJIT_DRIVER(copy_to_host, cuMemcpyDtoHAsync, 3020);

  RUDAJIT_DRIVER(create_stream, cuStreamCreate, 2000);
  RUDAJIT_DRIVER(destroy_stream, cuStreamDestroy, 4000);
  RUDAJIT_DRIVER(synchronize_stream, cuStreamSynchronize, 2000);
  RUDAJIT_DRIVER(get_stream_id, cuStreamGetId, 12000);

  RUDAJIT_DRIVER(load_library, cuLibraryLoadData, 12000);
  RUDAJIT_DRIVER(get_kernel, cuLibraryGetKernel, 12000);
  RUDAJIT_DRIVER(get_function, cuKernelGetFunction, 12000);
  RUDAJIT_DRIVER(get_function_attribute, cuFuncGetAttribute, 2020);
  RUDAJIT_DRIVER(set_function_attribute, cuFuncSetAttribute, 9000);
  RUDAJIT_DRIVER(launch, cuLaunchKernelEx, 11060);

  RUDAJIT_DRIVER(begin_capture, cuStreamBeginCapture, 10010);
  RUDAJIT_DRIVER(end_capture, cuStreamEndCapture, 10000);
  RUDAJIT_DRIVER(get_capture_info, cuStreamGetCaptureInfo, 11030);
  RUDAJIT_DRIVER(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010);
  RUDAJIT_DRIVER(create_user_object, cuUserObjectCreate, 11030);
  RUDAJIT_DRIVER(release_user_object, cuUserObjectRelease, 11030);
  RUDAJIT_DRIVER(retain_in_graph, cuGraphRetainUserObject, 11030);
  RUDAJIT_DRIVER(instantiate_graph, cuGraphInstantiateWithFlags, 11040);
  RUDAJIT_DRIVER(upload_graph, cuGraphUpload, 11010);
  RUDAJIT_DRIVER(launch_graph, cuGraphLaunch, 10000);
  RUDAJIT_DRIVER(destroy_graph, cuGraphDestroy, 10000);
  RUDAJIT_DRIVER(destroy_graph_instance, cuGraphExecDestroy, 10000);

  RUDAJIT_DRIVER(create_event, cuEventCreate, 2000);
  RUDAJIT_DRIVER(destroy_event, cuEventDestroy, 4000);
  RUDAJIT_DRIVER(record_event, cuEventRecordWithFlags, 11010);
  RUDAJIT_DRIVER(time_between_events, cuEventElapsedTime, 2000);
};

/// libcuda.so.1, opened on first need.
Driver& system_driver();

}  // namespace rudajit

#undef RUDAJIT_DRIVER
