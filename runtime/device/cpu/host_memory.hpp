// Memory for kernels that run on the CPU.
#pragma once

#include <cstddef>

#include "rudajit/device.hpp"

namespace rudajit {

/// Aligned to 256 bytes, and on huge pages if it is large. Throws Error if there is not enough.
Buffer allocate_host(std::size_t bytes);

}  // namespace rudajit
