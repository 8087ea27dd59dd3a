// The keys and values of a header.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rudajit/gguf.hpp"
#include "runtime/gguf/cursor.hpp"

namespace rudajit::gguf {

/// Arrays are checked at once, and read when they are asked for: a vocabulary is most of a header, and few callers
/// want it. The file must stay mapped. For one thread at a time; a value that was handed out never changes or moves.
class StoredMetadata {
 public:
  StoredMetadata(Cursor& cursor, std::uint64_t keys);

  [[nodiscard]] std::vector<std::string> keys() const;
  /// Null where the key is absent.
  const MetadataValue* find(std::string_view key);
  const Metadata& all();
  /// Empty where the key is absent. Throws Error where its value is anything but an integer of 0 or more.
  [[nodiscard]] std::optional<std::uint64_t> find_count(std::string_view key) const;

 private:
  Metadata values_;                                    ///< with an empty array for each that is unread
  std::map<std::string, Cursor, std::less<>> unread_;  ///< where each starts
};

}  // namespace rudajit::gguf
