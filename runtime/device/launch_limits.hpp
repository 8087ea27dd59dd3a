// What a GPU accepts of a launch. The simulator holds launches to the same limits.
#pragma once

#include "runtime/device/backend.hpp"

namespace rudajit {

/// What a compiled kernel adds to the limits of its target.
struct KernelLimits {
  int max_threads = 0;
  int static_shared_bytes = 0;
};

/// Throws Error unless the variant was made for a device of this target.
void check_gpu_target(const Variant& variant, const Target& device);

/// Throws Error, naming the kernel and giving both numbers.
void check_gpu_launch(const Launch& launch, const KernelLimits& kernel);

inline bool starts_early(const Launch& launch) { return launch.overlaps && launch.variant.target.sm >= 90; }

inline bool is_empty(const Launch& launch) { return launch.grid[0] == 0 || launch.grid[1] == 0 || launch.grid[2] == 0; }

}  // namespace rudajit
