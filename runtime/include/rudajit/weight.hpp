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
  /// The byte order of the blocks that it came from, and that blocks() gives.
  [[nodiscard]] bool big_endian() const;
  /// The size of those blocks.
  [[nodiscard]] std::size_t file_bytes() const;

  /// The file's layout again, in host memory. The sums that q8_1 and q8_k store are worked out anew, and a byte of
  /// tq1_0 comes back as the one that quantizers write for its digits.
  [[nodiscard]] std::vector<std::byte> blocks() const;
  /// The same, written to file_bytes() of the device's memory.
  void blocks(std::span<std::byte> out, Stream stream = {}) const;

  /// A copy for another device, or this weight where that is its own.
  [[nodiscard]] Weight to(Device device) const;

  /// Positions `first` to `end - 1` of the first axis; whole blocks, for a vector. It shares this weight's memory if
  /// there are three axes or more, or two and `first` is a multiple of 16. Otherwise it is packed anew.
  [[nodiscard]] Weight slice(std::int64_t first, std::int64_t end) const;
  /// One position of the first axis, without that axis. Needs two axes or more. Throws IndexError.
  [[nodiscard]] Weight operator[](std::int64_t index) const;

  [[nodiscard]] const PackedWeight& packed() const { return *packed_; }

 private:
  explicit Weight(PackedWeight packed);

  std::shared_ptr<const PackedWeight> packed_;
};

}  // namespace RUDAJIT_API rudajit
