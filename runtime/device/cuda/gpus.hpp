// This machine's GPUs, for code that needs no type of CUDA's.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/device/backend.hpp"

namespace rudajit {

/// In the driver's order. Empty if there is no driver that rudajit can use.
std::vector<Target> gpu_targets();

/// The newest major version of CUDA whose cubins the driver loads, if there is a driver.
std::optional<int> driver_cuda_major();

/// The first series of NVIDIA drivers that loads cubins of this major version.
inline int first_driver(int cuda_major) { return cuda_major <= 12 ? 525 : 580; }

/// Throws Error with the reason if the GPU is not there.
std::unique_ptr<Backend> make_gpu_backend(int ordinal);

}  // namespace rudajit
