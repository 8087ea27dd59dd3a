#include "rudajit/weight.hpp"

#include <fmt/format.h>

#include "rudajit/error.hpp"
#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit {
namespace {

// Kernels count rows, columns and their blocks in an int.
constexpr std::int64_t max_side = std::int64_t{1} << 26;
constexpr std::int64_t max_values = std::int64_t{1} << 48;

}  // namespace

WeightExtent WeightExtent::of(Format format, std::span<const std::int64_t> shape) {
  if (shape.empty() || shape.size() > Weight::max_rank) {
    throw ArgumentError(fmt::format("shape has {} axes; a weight has 1 to {}", shape.size(), Weight::max_rank));
  }
  std::int64_t values = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || size > max_side || size > max_values / values) {
      throw ArgumentError(fmt::format("shape is [{}]; a weight's sizes are from 0 to 2^26, with at most 2^48 values",
                                      fmt::join(shape, ", ")));
    }
    values *= std::max<std::int64_t>(size, 1);
  }
  WeightExtent extent{format, 1, shape.size() > 1 ? shape[shape.size() - 2] : 1, shape.back()};
  for (std::size_t axis = 0; axis + 2 < shape.size(); ++axis) extent.count *= shape[axis];
  if (extent.width % format.block_values() != 0) {
    throw ArgumentError(fmt::format("width is {}; {} needs a multiple of its block size, {}", extent.width,
                                    format.name(), format.block_values()));
  }
  return extent;
}

Weight::Weight(std::span<const std::byte> blocks, Format format, std::span<const std::int64_t> shape, bool big_endian,
               Device device) {
  const WeightExtent extent = WeightExtent::of(format, shape);
  const i64 file_bytes = extent.count * extent.rows * extent.file_row_bytes();
  if (std::ssize(blocks) != file_bytes) {
    throw ArgumentError(fmt::format("blocks has {} bytes; [{}] in {} takes {}", blocks.size(), fmt::join(shape, ", "),
                                    format.name(), file_bytes));
  }
  PackedWeight packed{extent, {shape.begin(), shape.end()}, device};
  if (!extent.empty()) {
    const Target& target = device.backend().target();
    packed.matrix_bytes = gguf_kernels(target).matrix_bytes(extent, target);
    packed.memory = device.allocate(extent.count * packed.matrix_bytes);
    gguf_kernels(target).pack(blocks, big_endian, packed);
  }
  packed_ = std::make_shared<const PackedWeight>(std::move(packed));
}

Format Weight::format() const { return packed_->extent.format; }
std::span<const std::int64_t> Weight::shape() const { return packed_->shape; }
Device Weight::device() const { return packed_->device; }
std::size_t Weight::nbytes() const { return packed_->extent.count * packed_->matrix_bytes; }

}  // namespace rudajit
