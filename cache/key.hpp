// The name under which the cache keeps an entry.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace rudajit::cache {

/// XXH3-128 of the bytes, as 32 hexadecimal digits.
std::string digest(std::string_view bytes);

/// What a file in a cache folder is, going by its name.
enum class FileKind : std::uint8_t {
  kernel,    ///< KEY.rjk: an entry that can be built again
  kept,      ///< KEY.rjt: an entry that cannot, and so is never evicted
  leftover,  ///< an entry's lock or temporary file
  foreign,
};

FileKind kind_of(std::string_view file_name);

/// Only ever a digest, so nothing that a caller passes can become a path.
class Key {
 public:
  /// Order and boundaries count: {"ab", "c"} is another key than {"a", "bc"}.
  explicit Key(std::span<const std::string_view> parts, FileKind kind = FileKind::kernel);
  /// Of the entry that a file holds, or is left over from. Nothing for a foreign file.
  static std::optional<Key> of_file(std::string_view file_name);

  [[nodiscard]] const std::string& hex() const { return hex_; }
  [[nodiscard]] std::string file_name() const;
  bool operator==(const Key&) const = default;

 private:
  Key(std::string_view hex, FileKind kind) : hex_(hex), kind_(kind) {}

  std::string hex_;
  FileKind kind_;
};

}  // namespace rudajit::cache
