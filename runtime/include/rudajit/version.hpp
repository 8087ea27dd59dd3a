// The library's version.
#pragma once

#include <string_view>

#include "rudajit/export.h"

namespace RUDAJIT_API rudajit {

/// Such as "0.1.0". The text ends in a null character.
std::string_view version();

}  // namespace RUDAJIT_API rudajit
