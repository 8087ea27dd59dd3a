// The CPU as a device.
#pragma once

#include <memory>

#include "runtime/device/backend.hpp"

namespace rudajit {

using HostKernel = void (*)(const void* arguments, std::int64_t task, void* scratch);

/// Prefetchers stay within a page, so workers whose scratch is pages apart do not take each other's lines.
inline constexpr std::size_t worker_scratch_step = 4096;

/// Compiles and loads the variant on first need. For an operation that shares its tasks out by itself.
HostKernel host_entry_point(const Variant& variant);

/// Throws Error if this CPU does not run the target.
std::unique_ptr<Backend> make_cpu_backend(const Target& target);

}  // namespace rudajit
