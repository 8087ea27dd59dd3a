// The format table, for planning.
#pragma once

#include <span>
#include <string_view>

#include "common/layout.hpp"
#include "rudajit/format.hpp"

namespace rudajit {

const Layout& layout_of(Format format);

/// Of a quantized format.
LevelRange level_range_of(Format format);

/// In the order of Format::index().
std::span<const std::string_view> format_names();

}  // namespace rudajit
