// GGUF model files: versions 2 and 3, either byte order, whole or in shards. docs/gguf.md states the limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rudajit/device.hpp"
#include "rudajit/format.hpp"
#include "rudajit/weight.hpp"

namespace RUDAJIT_API rudajit {

/// A number is widened to the 64-bit type of its kind.
struct MetadataValue {
  using Array = std::vector<MetadataValue>;
  std::variant<bool, std::int64_t, std::uint64_t, double, std::string, Array> value;

  bool operator==(const MetadataValue&) const = default;
};

using Metadata = std::map<std::string, MetadataValue, std::less<>>;

struct GgufTensor {
  std::string name;                 ///< any bytes: escape it before it reaches a terminal
  std::vector<std::int64_t> shape;  ///< in NumPy's order
  std::uint32_t gguf_id = 0;
  std::optional<Format> format;  ///< empty for a type that rudajit does not know
  bool big_endian = false;
};

/// A handle on mapped files. Copies share them, and it is safe to use from many threads.
/// A name that no tensor has is an ArgumentError; the data of a tensor of unknown type is an Error.
class GgufModel {
 public:
  /// Of the first shard. Arrays are read from the file on first use, and a vocabulary takes tens of megabytes.
  [[nodiscard]] const Metadata& metadata() const;
  /// One value, with no other array read. Throws ArgumentError for a key that is absent.
  [[nodiscard]] const MetadataValue& metadata(std::string_view key) const;
  /// Sorted.
  [[nodiscard]] std::span<const std::string> metadata_keys() const;
  /// In the order of the files.
  [[nodiscard]] std::span<const GgufTensor> tensors() const;
  [[nodiscard]] const GgufTensor& tensor(std::string_view name) const;

  /// The bytes in the file, valid as long as this model or a copy of it lives.
  [[nodiscard]] std::span<const std::byte> blocks(std::string_view name) const;
  /// Packs the tensor for the model's device on first use, and keeps it. Its pages of the file do not stay resident.
  [[nodiscard]] Weight weight(std::string_view name) const;
  /// The same, anew and for any device. The model does not keep it.
  [[nodiscard]] Weight pack(std::string_view name, Device device) const;

 private:
  struct State;
  friend GgufModel open_gguf(const std::filesystem::path& path, Device device);
  explicit GgufModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Reads the headers and no weights. Any shard opens the whole set. Throws Error, naming the file and the cause.
GgufModel open_gguf(const std::filesystem::path& path, Device device = Device::open("cpu"));

}  // namespace RUDAJIT_API rudajit
