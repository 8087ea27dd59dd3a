#include "tools/support/host_values.hpp"

#include <bit>
#include <cmath>
#include <cstring>

namespace rudajit::support {
namespace {

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits = static_cast<std::uint16_t>(std::isnan(value) ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

template <class To, class From>
void convert(std::span<const std::byte> from, std::span<std::byte> to) {
  for (std::size_t i = 0; i < from.size() / sizeof(From); ++i) {
    From value;
    std::memcpy(&value, &from[i * sizeof(From)], sizeof value);
    const auto converted = static_cast<To>(value);
    std::memcpy(&to[i * sizeof(To)], &converted, sizeof converted);
  }
}

}  // namespace

std::vector<std::byte> to_bytes(std::span<const float> values, DType dtype) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  if (dtype == DType::float32) convert<float, float>(std::as_bytes(values), bytes);
  if (dtype == DType::float16) convert<_Float16, float>(std::as_bytes(values), bytes);
  if (dtype == DType::bfloat16) convert<BFloat16, float>(std::as_bytes(values), bytes);
  return bytes;
}

std::vector<float> to_floats(std::span<const std::byte> bytes, DType dtype) {
  std::vector<float> values(bytes.size() / size_of(dtype));
  const std::span<std::byte> to = std::as_writable_bytes(std::span(values));
  if (dtype == DType::float32) convert<float, float>(bytes, to);
  if (dtype == DType::float16) convert<float, _Float16>(bytes, to);
  if (dtype == DType::bfloat16) convert<float, BFloat16>(bytes, to);
  return values;
}

Buffer to_device(const Device& device, std::span<const std::byte> bytes) {
  Buffer buffer = device.allocate(bytes.size());
  device.upload(buffer.get(), bytes);
  return buffer;
}

std::vector<float> from_device(const Device& device, const std::byte* data, DType dtype, std::int64_t count) {
  std::vector<std::byte> bytes(count * size_of(dtype));
  device.download(bytes, data);
  return to_floats(bytes, dtype);
}

}  // namespace rudajit::support
