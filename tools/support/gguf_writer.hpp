// Writes GGUF files for the sample model and the tests. It checks nothing, so that tests can make bad files.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rudajit::support {

/// The types of metadata values, by their numbers in a file.
enum class GgufType : std::uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

/// Numbers and strings in one byte order.
struct GgufBytes {
  template <class Number>
  void put(Number number) {
    auto raw = std::bit_cast<std::array<std::byte, sizeof(Number)>>(number);
    if (big_endian != (std::endian::native == std::endian::big)) std::ranges::reverse(raw);
    append(raw);
  }
  void put(GgufType type) { put(static_cast<std::uint32_t>(type)); }
  void put(const char* text) { put(std::string_view(text)); }
  void put(const std::string& text) { put(std::string_view(text)); }
  void put(std::string_view text);
  void append(std::span<const std::byte> more);
  void pad_to(std::size_t alignment);

  bool big_endian = false;
  std::vector<std::byte> bytes{};
};

struct GgufLayout {
  std::uint32_t version = 3;
  bool big_endian = false;
  std::uint32_t alignment = 0;  ///< 0 leaves the key out
  bool pad_end = true;
};

class GgufWriter {
 public:
  explicit GgufWriter(GgufLayout layout = {});

  /// `fields` follow the type as they come: one value, or an array's type, count (a uint64_t) and elements.
  template <class... Fields>
  void add_metadata(std::string_view key, GgufType type, const Fields&... fields) {
    metadata_.put(key);
    metadata_.put(type);
    (metadata_.put(fields), ...);
    ++keys_;
  }

  /// The shape is in NumPy's order, and the blocks are already in the file's byte order.
  void add_tensor(std::string_view name, std::uint32_t gguf_id, const std::vector<std::int64_t>& shape,
                  std::span<const std::byte> blocks);

  [[nodiscard]] std::vector<std::byte> bytes() const;

 private:
  [[nodiscard]] std::size_t alignment() const { return layout_.alignment == 0 ? 32 : layout_.alignment; }

  GgufLayout layout_;
  std::uint64_t keys_ = 0;
  std::uint64_t tensors_ = 0;
  GgufBytes metadata_;
  GgufBytes table_;
  GgufBytes data_;
};

/// Throws Error, naming the file.
void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes);

}  // namespace rudajit::support
