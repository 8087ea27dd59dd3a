#include "runtime/device/launch_limits.hpp"

#include <algorithm>

#include "rudajit/error.hpp"

namespace rudajit {
namespace {

constexpr std::int64_t max_grid_x = 0x7fffffff;
constexpr int max_grid_yz = 65535;
constexpr int max_block_threads = 1024;

[[noreturn]] void refuse(const Variant& variant, const std::string& reason) {
  throw Error("cannot launch " + variant.describe() + ": " + reason);
}

}  // namespace

void check_gpu_target(const Variant& variant, const Target& device) {
  Target wanted = variant.target;
  wanted.arch_specific = false;
  if (wanted != device) refuse(variant, "the device is " + device.name());
}

void check_gpu_launch(const Launch& launch, const KernelLimits& kernel) {
  const Variant& variant = launch.variant;
  const auto require = [&](const char* what, std::int64_t value, std::int64_t least, std::int64_t most) {
    if (value >= least && value <= most) return;
    refuse(variant, std::string(what) + " is " + std::to_string(value) + ", but it takes " + std::to_string(least) +
                        " to " + std::to_string(most));
  };
  require("grid x", launch.grid[0], 0, max_grid_x);
  require("grid y", launch.grid[1], 0, max_grid_yz);
  require("grid z", launch.grid[2], 0, max_grid_yz);
  require("the number of threads", launch.threads, 1, std::min(kernel.max_threads, max_block_threads));
  require("dynamic shared memory", launch.shared_bytes, 0,
          max_shared_bytes(variant.target) - kernel.static_shared_bytes);
}

}  // namespace rudajit
