#include "runtime/device/cuda/driver.hpp"

#include "codegen/compiler.hpp"
#include "rudajit/error.hpp"
#include "runtime/device/cuda/gpus.hpp"

namespace rudajit {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

std::string advice() { return "Install NVIDIA's driver " + std::to_string(first_driver(oldest_cuda)) + " or later"; }

SharedLibrary open_library(const std::string& name) {
  try {
    return SharedLibrary(name);
  } catch (const Error& error) {
    throw Error(std::string("no NVIDIA driver: ") + error.what() + ". " + advice());
  }
}

/// Asked by plain name, since an old driver has no cuGetProcAddress to ask.
int checked_version(const SharedLibrary& library) {
  int version = 0;
  library.function<decltype(cuDriverGetVersion)>("cuDriverGetVersion")(&version);
  if (version < oldest_cuda * 1000) {
    throw Error("the NVIDIA driver serves CUDA " + version_text(version) + ", but rudajit needs " +
                version_text(oldest_cuda * 1000) + ". " + advice());
  }
  return version;
}

}  // namespace

Driver::Driver(const std::string& library) : library_(open_library(library)), version_(checked_version(library_)) {
  init(0);
}

void* Driver::address_of(const char* name, int version) const {
  const auto get = library_.function<std::remove_pointer_t<PFN_cuGetProcAddress_v12000>>("cuGetProcAddress_v2");
  void* address = nullptr;
  CUdriverProcAddressQueryResult status{};
  if (get(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &status) != CUDA_SUCCESS || address == nullptr) {
    throw Error("the NVIDIA driver " + path() + " lacks " + name + " of CUDA " + version_text(version));
  }
  return address;
}

void Driver::fail(const char* function, CUresult result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  error_name.unchecked(result, &name);
  error_string.unchecked(result, &meaning);
  const bool known = name != nullptr && meaning != nullptr;
  throw Error(std::string(function) +
              " failed: " + (known ? std::string(meaning) + " (" + name + ')' : "error " + std::to_string(result)));
}

std::string Driver::cuda_version() const { return version_text(version_); }

int Driver::device_count() const {
  int count = 0;
  get_device_count(&count);
  return count;
}

CUdevice Driver::device_at(int ordinal) const {
  if (ordinal >= device_count()) {
    throw Error("there is no cuda:" + std::to_string(ordinal) + ": the number of GPUs is " +
                std::to_string(device_count()));
  }
  CUdevice device = 0;
  get_device(&device, ordinal);
  return device;
}

int Driver::attribute(CUdevice device, CUdevice_attribute which) const {
  int value = 0;
  get_device_attribute(&value, which, device);
  return value;
}

Target Driver::target_of(CUdevice device) const {
  return {.sm = (10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
                attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)};
}

Driver& system_driver() {
  const ForkGuard guard;
  static Driver& driver = *new Driver("libcuda.so.1");
  return driver;
}

}  // namespace rudajit
