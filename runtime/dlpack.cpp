#include "rudajit/dlpack.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>

#include "rudajit/error.hpp"

namespace rudajit {
namespace {

/// In the order of DType.
constexpr std::array<std::uint8_t, 18> type_codes{
    RUDAJIT_FLOAT,   RUDAJIT_FLOAT, RUDAJIT_BFLOAT, RUDAJIT_FLOAT, RUDAJIT_COMPLEX,       RUDAJIT_COMPLEX,
    RUDAJIT_COMPLEX, RUDAJIT_BOOL,  RUDAJIT_INT,    RUDAJIT_INT,   RUDAJIT_INT,           RUDAJIT_INT,
    RUDAJIT_UINT,    RUDAJIT_UINT,  RUDAJIT_UINT,   RUDAJIT_UINT,  RUDAJIT_FLOAT8_E4M3FN, RUDAJIT_FLOAT8_E5M2};

DType dtype_of(rudajit_dtype given, std::string_view name) {
  for (std::size_t index = 0; index < type_codes.size() && given.lanes == 1; ++index) {
    const auto type = static_cast<DType>(index);
    if (given.code == type_codes[index] && given.bits == 8 * size_of(type)) return type;
  }
  throw TypeError(fmt::format("{} has DLPack type code {}, with {} bits and {} lanes, which rudajit does not take",
                              name, given.code, given.bits, given.lanes));
}

bool host_reads(rudajit_place place) { return place.type == RUDAJIT_CPU || place.type == RUDAJIT_CUDA_HOST; }
bool gpu_reads(rudajit_place place) { return place.type == RUDAJIT_CUDA || place.type == RUDAJIT_CUDA_MANAGED; }

std::string describe(rudajit_place place) {
  if (host_reads(place)) return "cpu";
  return gpu_reads(place) ? fmt::format("cuda:{}", place.id) : fmt::format("DLPack device type {}", place.type);
}

}  // namespace

TensorView view_of(const rudajit_tensor& tensor, std::string_view name) {
  if (tensor.ndim < 0 || tensor.ndim > TensorView::max_rank) {
    throw ArgumentError(fmt::format("{} has {} axes; it must have 0 to {}", name, tensor.ndim, TensorView::max_rank));
  }
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  if (rank != 0 && tensor.shape == nullptr)
    throw ArgumentError(fmt::format("{} has axes, but its shape is null", name));
  const DType dtype = dtype_of(tensor.dtype, name);
  const void* data = tensor.data == nullptr ? nullptr : static_cast<const std::byte*>(tensor.data) + tensor.byte_offset;
  try {
    return {data, dtype, std::span(tensor.shape, rank),
            std::span(tensor.strides, tensor.strides != nullptr ? rank : 0)};
  } catch (const ArgumentError& error) {
    throw ArgumentError(fmt::format("{}: {}", name, error.what()));
  }
}

Device device_at(rudajit_place place, std::string_view name) {
  if (!host_reads(place) && !gpu_reads(place)) {
    throw ArgumentError(fmt::format("{} is on {}; it must be on a CPU or a CUDA device", name, describe(place)));
  }
  // Device::open takes a lock and builds a name, which a warm call must not.
  static std::array<std::atomic<const Device*>, 65> opened{};
  const std::size_t slot = host_reads(place) ? 0 : static_cast<std::size_t>(static_cast<unsigned>(place.id)) + 1;
  if (slot >= opened.size()) return Device::open(describe(place));
  if (const Device* known = opened[slot].load(std::memory_order_acquire)) return *known;
  auto device = std::make_unique<const Device>(Device::open(describe(place)));
  const Device* first = nullptr;
  return opened[slot].compare_exchange_strong(first, device.get()) ? *device.release() : *first;
}

void check_place(rudajit_place place, Device device, std::string_view name) {
  const int ordinal = device.cuda_ordinal();
  if (ordinal < 0 ? host_reads(place) : gpu_reads(place) && place.id == ordinal) return;
  throw ArgumentError(fmt::format("{} is on {}; it must be on {}, where the call runs", name, describe(place),
                                  describe(place_of(device))));
}

rudajit_place place_of(Device device) {
  const int ordinal = device.cuda_ordinal();
  return ordinal < 0 ? rudajit_place{RUDAJIT_CPU, 0} : rudajit_place{RUDAJIT_CUDA, ordinal};
}

rudajit_dtype dlpack_type(DType type) {
  return {type_codes.at(static_cast<std::size_t>(type)), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

}  // namespace rudajit
