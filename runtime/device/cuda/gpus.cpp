#include "runtime/device/cuda/gpus.hpp"

#include "rudajit/error.hpp"
#include "runtime/device/cuda/cuda_backend.hpp"
#include "runtime/log.hpp"

namespace rudajit {
namespace {

Driver* usable_driver() {
  try {
    return &system_driver();
  } catch (const Error& error) {
    log_debug(error.what());
    return nullptr;
  }
}

}  // namespace

std::vector<Target> gpu_targets() {
  const Driver* driver = usable_driver();
  std::vector<Target> targets;
  for (int ordinal = 0; driver != nullptr && ordinal < driver->device_count(); ++ordinal) {
    targets.push_back(driver->target_of(driver->device_at(ordinal)));
  }
  return targets;
}

std::optional<int> driver_cuda_major() {
  const Driver* driver = usable_driver();
  return driver == nullptr ? std::nullopt : std::optional(driver->cuda_major());
}

std::unique_ptr<Backend> make_gpu_backend(int ordinal) { return make_cuda_backend(system_driver(), ordinal); }

}  // namespace rudajit
