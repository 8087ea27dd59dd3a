// Where the library's messages go: by default to stderr, from the level that RUDAJIT_LOG names.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "rudajit/export.h"

namespace RUDAJIT_API rudajit {

enum class LogLevel : std::uint8_t { debug, info, warning };

/// Called on any thread, by one at a time. It must not call rudajit.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

/// Sends every message from `least` up to the sink, and none to stderr. An empty sink brings stderr back.
/// Once this returns, the sink before it is not called again.
void set_log_sink(LogSink sink, LogLevel least = LogLevel::warning);

}  // namespace RUDAJIT_API rudajit
