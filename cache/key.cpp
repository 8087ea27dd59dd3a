#include "cache/key.hpp"

#include <xxhash.h>

namespace rudajit::cache {

std::string digest(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  std::string hex;
  for (const unsigned char byte : hash.digest) hex += {digits[byte >> 4], digits[byte & 15]};
  return hex;
}

Key::Key(std::span<const std::string_view> parts) {
  std::string digests;
  for (const std::string_view part : parts) digests += digest(part);
  hex_ = digest(digests);
}

}  // namespace rudajit::cache
