// Values on the host as floats, to and from the bytes of an activation type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rudajit/device.hpp"
#include "rudajit/tensor.hpp"

namespace rudajit::support {

/// Rounds to the nearest, with ties to even.
std::vector<std::byte> to_bytes(std::span<const float> values, DType dtype);
std::vector<float> to_floats(std::span<const std::byte> bytes, DType dtype);

/// A new buffer on the device that holds these bytes.
Buffer to_device(const Device& device, std::span<const std::byte> bytes);
std::vector<float> from_device(const Device& device, const std::byte* data, DType dtype, std::int64_t count);

}  // namespace rudajit::support
