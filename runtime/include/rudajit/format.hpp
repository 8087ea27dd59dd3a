// The GGUF weight formats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "rudajit/export.h"

namespace RUDAJIT_API rudajit {

/// One row of the format table. A format is always valid, and cheap to copy.
class Format {
 public:
  static std::span<const Format> all();
  /// By lower-case name, such as "q4_k". Throws ArgumentError, listing the names.
  static Format named(std::string_view name);
  /// By the type number in a GGUF file.
  static std::optional<Format> from_gguf_id(std::uint32_t id);

  [[nodiscard]] std::string_view name() const;
  [[nodiscard]] std::uint32_t gguf_id() const;
  [[nodiscard]] int block_values() const;
  [[nodiscard]] int block_bytes() const;
  /// The position in all(). Not stable between versions.
  [[nodiscard]] int index() const { return index_; }

  /// The plain reference: decodes whole blocks as the file holds them, one at a time, with no generated code.
  void decode(std::span<const std::byte> blocks, bool big_endian, std::span<float> values) const;

  bool operator==(const Format&) const = default;

 private:
  explicit constexpr Format(int index) : index_(index) {}
  int index_;
};

}  // namespace RUDAJIT_API rudajit
