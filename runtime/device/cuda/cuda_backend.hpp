// A GPU as a device.
#pragma once

#include <memory>

#include "runtime/device/backend.hpp"
#include "runtime/device/cuda/driver.hpp"

namespace rudajit {

/// The driver must outlive the backend and its buffers.
std::unique_ptr<Backend> make_cuda_backend(Driver& driver, int ordinal);

}  // namespace rudajit
