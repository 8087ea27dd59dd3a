// The library's own logger. It writes to stderr at the level of RUDAJIT_LOG, by default "warn".
#pragma once

#include <string_view>

namespace rudajit {

void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);

}  // namespace rudajit
