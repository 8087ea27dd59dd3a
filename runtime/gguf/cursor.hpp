// Reads the numbers and strings of a header, and never past the file or the header's limit.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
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
    take(sizeof(Number));
    return number_at<Number>(position_ - sizeof(Number));
  }

  std::string read_string() { return text(read<std::uint64_t>()); }
  std::string read_name() { return text(at_most(max_name_bytes, read<std::uint64_t>(), "bytes in a name")); }

  void skip_strings(std::uint64_t count) {
    const std::uint64_t end = std::min(file_.size(), max_header_bytes);
    // A vocabulary has 100,000s, so the usual case builds no message and keeps the position in a register.
    std::uint64_t position = position_;
    for (; count != 0 && end - position >= sizeof(std::uint64_t); --count) {
      const auto bytes = number_at<std::uint64_t>(position);
      if (bytes > end - position - sizeof(bytes)) break;
      position += sizeof(bytes) + bytes;
    }
    position_ = position;
    if (count != 0) take(read<std::uint64_t>());  // throws
  }

 private:
  template <class Number>
  [[nodiscard]] Number number_at(std::uint64_t position) const {
    std::array<std::byte, sizeof(Number)> bytes{};
    std::memcpy(bytes.data(), &file_[position], bytes.size());
    if (big_endian_ != (std::endian::native == std::endian::big)) std::ranges::reverse(bytes);
    return std::bit_cast<Number>(bytes);
  }

  std::string text(std::uint64_t bytes) { return {reinterpret_cast<const char*>(take(bytes).data()), bytes}; }

  std::span<const std::byte> file_;
  bool big_endian_;
  std::uint64_t position_ = 0;
};

}  // namespace rudajit::gguf
