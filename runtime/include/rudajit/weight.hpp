// A GGUF tensor, packed for one device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "rudajit/device.hpp"
#include "rudajit/format.hpp"

namespace RUDAJIT_API rudajit {

struct PackedWeight;

/// Immutable. Copies share the packed memory.
class Weight {
 public:
  static constexpr int max_rank = 8;

  /// Packs a copy of `blocks`: host memory, laid out as in the file. Shape is in NumPy's order.
  Weight(std::span<const std::byte> blocks, Format format, std::span<const std::int64_t> shape, bool big_endian,
         Device device);

  [[nodiscard]] Format format() const;
  [[nodiscard]] std::span<const std::int64_t> shape() const;
  [[nodiscard]] Device device() const;
  /// Memory taken on the device.
  [[nodiscard]] std::size_t nbytes() const;

  [[nodiscard]] const PackedWeight& packed() const { return *packed_; }

 private:
  std::shared_ptr<const PackedWeight> packed_;
};

}  // namespace RUDAJIT_API rudajit
