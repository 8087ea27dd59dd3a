// The CPU as a device.
#pragma once

#include <memory>

#include "runtime/device/backend.hpp"

namespace rudajit {

/// Throws Error if this CPU does not run the target.
std::unique_ptr<Backend> make_cpu_backend(const Target& target);

}  // namespace rudajit
