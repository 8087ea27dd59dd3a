// The library's messages. rudajit/log.hpp says where they go.
#pragma once

#include <string_view>

namespace rudajit {

void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);

}  // namespace rudajit
