#include "packed_tensor.hpp"

#include <algorithm>
#include <exception>

#include "pages.hpp"

namespace rudajit::ggml {
namespace {

Weight pack(const ggml_tensor& tensor, std::span<const std::byte> blocks) {
  const std::array<std::int64_t, 3> shape{tensor.ne[2] * tensor.ne[3], tensor.ne[1], tensor.ne[0]};
  return {blocks, Format::from_gguf_id(tensor.type).value(),  // NOLINT(bugprone-unchecked-optional-access)
          std::span(shape).last(shape[0] == 1 ? 2 : 3), false, Device::open("cpu")};
}

}  // namespace

bool is_packable(const ggml_tensor& tensor) {
  // ggml keeps these two for activations, and their sums would not survive packing.
  if (tensor.type == GGML_TYPE_Q8_1 || tensor.type == GGML_TYPE_Q8_K) return false;
  return ggml_is_quantized(tensor.type) && tensor.op == GGML_OP_NONE && tensor.view_src == nullptr &&
         ggml_is_contiguous(&tensor) && !ggml_is_empty(&tensor) && Format::from_gguf_id(tensor.type).has_value();
}

Packed::Packed(const ggml_tensor& tensor, std::span<const std::byte> blocks) : whole(pack(tensor, blocks)) {
  if (whole.shape().size() == 2) {
    matrices.push_back(whole);
    return;
  }
  for (std::int64_t index = 0; index < whole.shape()[0]; ++index) matrices.push_back(whole[index]);
}

std::span<std::byte> PackedTensor::blocks() const {
  return {static_cast<std::byte*>(tensor_.data), ggml_nbytes(&tensor_)};
}

void PackedTensor::write(std::size_t offset, std::span<const std::byte> bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes.size() == blocks().size()) {
    try {
      packed_.emplace(tensor_, bytes);
      release_pages(blocks());
      return;
    } catch (const std::exception& error) {
      // A write has no way to fail. The first multiplication tries again, and has one.
      GGML_LOG_ERROR("rudajit: cannot pack %s: %s\n", tensor_.name, error.what());
    }
  }
  if (packed_) packed_->whole.blocks(blocks());
  packed_.reset();
  std::ranges::copy(bytes, blocks().subspan(offset).begin());
}

void PackedTensor::read(std::size_t offset, std::span<std::byte> bytes) {
  const std::scoped_lock lock(mutex_);
  if (!packed_) {
    std::ranges::copy(blocks().subspan(offset, bytes.size()), bytes.begin());
  } else if (bytes.size() == blocks().size()) {
    packed_->whole.blocks(bytes);
  } else {
    // Only the positions of the first axis that the bytes touch are unpacked.
    const std::size_t step = blocks().size() / packed_->whole.shape()[0];
    const std::size_t first = offset / step;
    const std::size_t end = (offset + bytes.size() + step - 1) / step;
    const std::vector<std::byte> cover = packed_->whole.slice(first, end).blocks();
    std::ranges::copy(std::span(cover).subspan(offset - (first * step), bytes.size()), bytes.begin());
  }
}

void PackedTensor::forget() {
  const std::scoped_lock lock(mutex_);
  packed_.reset();
}

const Packed& PackedTensor::packed() {
  const std::scoped_lock lock(mutex_);
  if (!packed_) {
    packed_.emplace(tensor_, blocks());
    release_pages(blocks());
  }
  return *packed_;
}

}  // namespace rudajit::ggml
