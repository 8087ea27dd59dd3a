// The name under which the cache keeps an entry.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace rudajit::cache {

/// XXH3-128 of the bytes, as 32 hexadecimal digits.
std::string digest(std::string_view bytes);

/// Only ever a digest, so nothing that a caller passes can become a path.
class Key {
 public:
  /// Order and boundaries count: {"ab", "c"} is another key than {"a", "bc"}.
  explicit Key(std::span<const std::string_view> parts);

  [[nodiscard]] const std::string& hex() const { return hex_; }
  bool operator==(const Key&) const = default;

 private:
  std::string hex_;
};

}  // namespace rudajit::cache
