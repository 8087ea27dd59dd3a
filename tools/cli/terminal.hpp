// What commands show to a person.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rudajit::cli {

/// The text on one line, with escapes for quotes, control characters and what is not UTF-8.
std::string printable(std::string_view text);

/// Rewrites a progress bar on stderr, if that is a terminal, and clears it when all is done.
void show_progress(std::string_view things, std::int64_t done, std::int64_t total);

}  // namespace rudajit::cli
