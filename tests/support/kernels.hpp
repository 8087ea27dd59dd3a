// Small kernels for the tests of code generation, caches and devices.
#pragma once

#include <cstdint>
#include <string>

#include "rudajit/device.hpp"
#include "runtime/device/backend.hpp"

namespace rudajit::test {

/// Of the ramp kernel: out[i] = slope * i, plus in[i] if `in` is not null. The slope is its comptime parameter.
struct RampArguments {
  std::int32_t* out = nullptr;
  const std::int32_t* in = nullptr;
  std::int32_t count = 0;
};

Variant ramp_variant(const Target& target, int slope);
Launch ramp_launch(const Target& target, int slope, int count);

/// Whether the kernel computes the right ramp on the device.
bool ramp_is_right(const Device& device, int slope, int count = 1000);

/// A template with no parameters, which lives until the process ends. The text is test.hpp, and defines `struct Test`.
const KernelTemplate& host_kernel(const std::string& text);
const KernelTemplate& cuda_kernel(const std::string& text);

}  // namespace rudajit::test
