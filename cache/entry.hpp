// What the cache keeps under a key, and its layout in a file. docs/cache.md states the format.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cache/key.hpp"

namespace rudajit::cache {

/// Named fields, each of any bytes.
using Entry = std::map<std::string, std::string>;

/// Opens every entry. A new layout takes a new number.
inline constexpr std::string_view format_line = "rudajit cache entry 1\n";

/// Far above any kernel. A larger file counts as damaged, and is not read to its end.
inline constexpr std::size_t max_entry_bytes = std::size_t{256} << 20;

std::string encode(const Key& key, const Entry& entry);

/// Nothing if the bytes are damaged, of another format version, or were written for another key.
std::optional<Entry> decode(const Key& key, std::string_view bytes);

}  // namespace rudajit::cache
