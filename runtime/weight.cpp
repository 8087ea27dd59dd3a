#include "rudajit/weight.hpp"

#include <fmt/format.h>

#include "rudajit/error.hpp"
#include "runtime/best_target.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "runtime/ops/host/weight_memory.hpp"

namespace rudajit {
namespace {

// Kernels count rows, columns and their blocks in an int.
constexpr std::int64_t max_side = std::int64_t{1} << 26;
constexpr std::int64_t max_values = std::int64_t{1} << 48;

const GgufKernels& kernels_of(const PackedWeight& weight) { return gguf_kernels(weight.device.backend().target()); }

/// What a packed matrix of this size takes, in the weight's format and on its device.
std::size_t packed_bytes(const PackedWeight& weight, i64 rows, i64 width) {
  const WeightExtent extent{weight.extent.format, 1, rows, width};
  return extent.empty() ? 0 : kernels_of(weight).matrix_bytes(extent, weight.device.backend().target());
}

PackedWeight pack(std::span<const std::byte> blocks, Format format, std::span<const std::int64_t> shape,
                  bool big_endian, Device device) {
  const WeightExtent extent = WeightExtent::of(format, shape);
  if (std::ssize(blocks) != extent.file_bytes()) {
    throw ArgumentError(fmt::format("blocks has {} bytes; [{}] in {} takes {}", blocks.size(), fmt::join(shape, ", "),
                                    format.name(), extent.file_bytes()));
  }
  PackedWeight packed{
      .extent = extent, .shape = {shape.begin(), shape.end()}, .device = device, .big_endian = big_endian};
  packed.whole_rows = extent.rows;
  if (extent.empty()) return packed;
  packed.matrix_bytes = packed_bytes(packed, extent.rows, extent.width);
  const std::size_t bytes = extent.count * packed.matrix_bytes;
  packed.memory = device.backend().target().is_cuda() ? device.allocate(bytes) : host::allocate_weight(bytes);
  kernels_of(packed).pack(blocks, big_endian, packed);
  return packed;
}

Buffer values_of(const PackedWeight& weight) {
  if (weight.extent.count * weight.extent.rows != 1 || weight.extent.empty()) return {};
  Backend& backend = weight.device.backend();
  Buffer values = backend.allocate(weight.extent.width * sizeof(float));
  const auto stream = backend.create_stream();
  kernels_of(weight).dequantize(weight, 0, {values.get(), 0, 1, Element::float32}, *stream);
  backend.synchronize(*stream);
  return values;
}

/// The weight of this shape that lies `offset` bytes into another's memory.
PackedWeight view_of(const PackedWeight& whole, std::size_t offset, std::vector<std::int64_t> shape) {
  const WeightExtent extent = WeightExtent::of(whole.extent.format, shape);
  return {.extent = extent,
          .shape = std::move(shape),
          .device = whole.device,
          .matrix_bytes = packed_bytes(whole, extent.rows, extent.width),
          .whole_rows = whole.whole_rows,
          .memory = extent.empty() ? Buffer{} : Buffer(whole.memory, whole.memory.get() + offset),
          .big_endian = whole.big_endian};
}

std::vector<std::byte> blocks_on_host(const PackedWeight& weight) {
  const WeightExtent& extent = weight.extent;
  Backend& backend = weight.device.backend();
  std::vector<std::byte> blocks(extent.file_bytes());
  if (blocks.empty()) return blocks;
  if (!backend.target().is_cuda()) {
    kernels_of(weight).unpack(weight, blocks.data(), {});
    return blocks;
  }
  const auto stream = backend.create_stream();
  const Buffer staging = backend.allocate(extent.staging_rows() * extent.file_row_bytes());
  std::span<std::byte> rest = blocks;
  for (i64 matrix = 0; matrix < extent.count; ++matrix) {
    for (i64 first = 0; first < extent.rows; first += extent.staging_rows()) {
      const PackedWeight piece =
          view_of(weight, matrix * weight.matrix_bytes + packed_bytes(weight, first, extent.width),
                  {std::min(extent.staging_rows(), extent.rows - first), extent.width});
      kernels_of(weight).unpack(piece, staging.get(), *stream);
      backend.download(rest.first(piece.extent.file_bytes()), staging.get(), *stream);
      rest = rest.subspan(piece.extent.file_bytes());
    }
  }
  return blocks;
}

PackedWeight slice_of(const PackedWeight& whole, std::int64_t first, std::int64_t end) {
  const WeightExtent& extent = whole.extent;
  const std::size_t rank = whole.shape.size();
  std::vector<std::int64_t> shape = whole.shape;
  shape[0] = end - first;
  if (extent.empty() || first == end) return view_of(whole, 0, shape);
  if (rank > 2) return view_of(whole, first * (extent.count / whole.shape[0]) * whole.matrix_bytes, shape);
  if (rank == 2 && first % slice_rows == 0) return view_of(whole, packed_bytes(whole, first, extent.width), shape);

  const i64 start = first - first % (rank == 2 ? slice_rows : slice_columns);
  std::vector<std::int64_t> cover = shape;
  cover[0] = end - start;
  const std::size_t offset = rank == 2 ? packed_bytes(whole, start, extent.width) : packed_bytes(whole, 1, start);
  const std::vector<std::byte> blocks = blocks_on_host(view_of(whole, offset, cover));
  return pack(std::span(blocks).last(WeightExtent::of(extent.format, shape).file_bytes()), extent.format, shape,
              whole.big_endian, whole.device);
}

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
               Device device)
    : Weight(pack(blocks, format, shape, big_endian,
                  best_device(device, {format, {shape.begin(), shape.end()}, big_endian}))) {}

Weight::Weight(PackedWeight packed) {
  packed.values = values_of(packed);
  packed_ = std::make_shared<const PackedWeight>(std::move(packed));
}

Format Weight::format() const { return packed_->extent.format; }
std::span<const std::int64_t> Weight::shape() const { return packed_->shape; }
Device Weight::device() const { return packed_->device; }
bool Weight::big_endian() const { return packed_->big_endian; }
std::size_t Weight::file_bytes() const { return packed_->extent.file_bytes(); }

std::size_t Weight::nbytes() const {
  return packed_->extent.count * packed_->matrix_bytes + (packed_->values ? packed_->extent.width * sizeof(float) : 0);
}

std::vector<std::byte> Weight::blocks() const { return blocks_on_host(*packed_); }

void Weight::blocks(std::span<std::byte> out, Stream stream) const {
  if (out.size() != file_bytes()) {
    throw ArgumentError(fmt::format("out has {} bytes; [{}] in {} takes {}", out.size(), fmt::join(shape(), ", "),
                                    format().name(), file_bytes()));
  }
  if (!out.empty()) kernels_of(*packed_).unpack(*packed_, out.data(), stream);
}

Weight Weight::to(Device device) const {
  return device == this->device() ? *this : Weight(blocks(), format(), shape(), big_endian(), device);
}

Weight Weight::slice(std::int64_t first, std::int64_t end) const {
  if (first < 0 || first > end || end > shape()[0]) {
    throw ArgumentError(
        fmt::format("the slice is from {} to {}; it must go forwards, within 0 to {}", first, end, shape()[0]));
  }
  if (shape().size() == 1 && (first % format().block_values() != 0 || end % format().block_values() != 0)) {
    throw ArgumentError(fmt::format("the slice is from {} to {}; {} needs multiples of its block size, {}", first, end,
                                    format().name(), format().block_values()));
  }
  return Weight(slice_of(*packed_, first, end));
}

Weight Weight::operator[](std::int64_t index) const {
  if (shape().size() == 1) throw ArgumentError("w has one axis; taking one position of it needs two or more");
  if (index < 0 || index >= shape()[0]) {
    throw IndexError(fmt::format("index is {}; w's first axis has size {}", index, shape()[0]));
  }
  PackedWeight packed = slice_of(*packed_, index, index + 1);
  packed.shape.erase(packed.shape.begin());
  return Weight(std::move(packed));
}

}  // namespace rudajit
