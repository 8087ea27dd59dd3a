// The simulator as a device.
#pragma once

#include <memory>

#include "runtime/device/backend.hpp"

namespace rudajit {

std::unique_ptr<Backend> make_sim_backend(const Target& target);

}  // namespace rudajit
