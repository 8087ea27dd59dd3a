// The keys and values of a header.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "rudajit/gguf.hpp"
#include "runtime/gguf/cursor.hpp"

namespace rudajit::gguf {

Metadata read_metadata(Cursor& cursor, std::uint64_t keys);

/// Empty where the key is absent. Throws Error where its value is anything but an integer of 0 or more.
std::optional<std::uint64_t> find_count(const Metadata& metadata, std::string_view key);

}  // namespace rudajit::gguf
