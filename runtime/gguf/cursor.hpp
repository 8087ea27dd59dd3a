// Reads the numbers and strings of a header, and never past the file or the header's limit.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "rudajit/error.hpp"
#include "runtime/gguf/limits.hpp"

namespace rudajit::gguf {

/// Returns `count` if it is within the limit.
inline std::uint64_t at_most(std::uint64_t limit, std::uint64_t count, std::string_view things) {
  if (count > limit) throw Error(fmt::format("the header claims {} {}; the limit is {}", count, things, limit));
  return count;
}

class Cursor {
 public:
  Cursor(std::span<const std::byte> file, bool big_endian) : file_(file), big_endian_(big_endian) {}

  [[nodiscard]] std::size_t position() const { return position_; }

  /// Throws unless that many bytes follow. Call it before making room for what they hold.
  void require(std::uint64_t bytes) const {
    const std::uint64_t end = at_most(max_header_bytes, position_ + std::min(bytes, ~position_), "bytes for itself");
    if (end > file_.size()) {
      throw Error(fmt::format("the file is cut short: it ends inside its header, after {} bytes", file_.size()));
    }
  }

  std::span<const std::byte> take(std::uint64_t bytes) {
    require(bytes);
    position_ += bytes;
    return file_.subspan(position_ - bytes, bytes);
  }

  template <class Number>
  Number read() {
    std::array<std::byte, sizeof(Number)> bytes{};
    std::ranges::copy(take(bytes.size()), bytes.begin());
    if (big_endian_ != (std::endian::native == std::endian::big)) std::ranges::reverse(bytes);
    return std::bit_cast<Number>(bytes);
  }

  std::string read_string() { return text(read<std::uint64_t>()); }
  std::string read_name() { return text(at_most(max_name_bytes, read<std::uint64_t>(), "bytes in a name")); }

 private:
  std::string text(std::uint64_t bytes) { return {reinterpret_cast<const char*>(take(bytes).data()), bytes}; }

  std::span<const std::byte> file_;
  bool big_endian_;
  std::uint64_t position_ = 0;
};

}  // namespace rudajit::gguf
