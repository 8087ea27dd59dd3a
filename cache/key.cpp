#include "cache/key.hpp"

#include <xxhash.h>

#include "cache/file.hpp"

namespace rudajit::cache {
namespace {

constexpr std::string_view digits = "0123456789abcdef";
constexpr std::size_t hex_size = 32;
constexpr std::string_view kernel_suffix = ".rjk";
constexpr std::string_view kept_suffix = ".rjt";
constexpr std::size_t entry_name_size = hex_size + kernel_suffix.size();

FileKind kind_of_entry(std::string_view file_name) {
  if (file_name.find_first_not_of(digits) != hex_size) return FileKind::foreign;
  const std::string_view suffix = file_name.substr(hex_size, kernel_suffix.size());
  if (suffix == kernel_suffix) return FileKind::kernel;
  return suffix == kept_suffix ? FileKind::kept : FileKind::foreign;
}

}  // namespace

FileKind kind_of(std::string_view file_name) {
  const FileKind kind = kind_of_entry(file_name);
  if (kind == FileKind::foreign || file_name.size() == entry_name_size) return kind;
  const std::string_view rest = file_name.substr(entry_name_size);
  return rest == lock_suffix || is_temporary_suffix(rest) ? FileKind::leftover : FileKind::foreign;
}

std::string digest(std::string_view bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  std::string hex;
  for (const unsigned char byte : hash.digest) hex += {digits[byte >> 4], digits[byte & 15]};
  return hex;
}

Key::Key(std::span<const std::string_view> parts, FileKind kind) : kind_(kind) {
  std::string digests;
  for (const std::string_view part : parts) digests += digest(part);
  hex_ = digest(digests);
}

std::optional<Key> Key::of_file(std::string_view file_name) {
  if (kind_of(file_name) == FileKind::foreign) return std::nullopt;
  return Key(file_name.substr(0, hex_size), kind_of_entry(file_name));
}

std::string Key::file_name() const { return hex_ + std::string(kind_ == FileKind::kept ? kept_suffix : kernel_suffix); }

}  // namespace rudajit::cache
