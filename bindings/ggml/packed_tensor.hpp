// A quantized ggml tensor whose values live in a Weight.
#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "ggml_api.hpp"
#include "rudajit/weight.hpp"

namespace rudajit::ggml {

/// Whether this is a whole tensor, neither a view nor a result, in a quantized format that both libraries multiply.
bool is_packable(const ggml_tensor& tensor);

struct Packed {
  Packed(const ggml_tensor& tensor, std::span<const std::byte> blocks);

  /// [N, K] for one matrix, and otherwise [count, N, K].
  Weight whole;
  /// Each matrix, in the memory of `whole`.
  std::vector<Weight> matrices;
};

/// Holds the values either packed, or as blocks at the tensor's own address: never both. They are blocks while
/// the tensor is being written in parts, so that this takes one packing and not one for each part.
class PackedTensor {
 public:
  explicit PackedTensor(const ggml_tensor& tensor) : tensor_(tensor) {}

  void write(std::size_t offset, std::span<const std::byte> bytes);
  void read(std::size_t offset, std::span<std::byte> bytes);
  /// From now on, the values are whatever lies at the tensor's address.
  void forget();
  /// Valid until the next write.
  const Packed& packed();

 private:
  [[nodiscard]] std::span<std::byte> blocks() const;

  const ggml_tensor tensor_;  // a copy, since a ggml context may be freed before its buffer
  std::mutex mutex_;          // the contexts of one model run side by side
  std::optional<Packed> packed_;
};

}  // namespace rudajit::ggml
