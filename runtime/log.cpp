#include "runtime/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <mutex>

#include "codegen/environment.hpp"
#include "rudajit/log.hpp"
#include "runtime/fork_guard.hpp"

namespace rudajit {
namespace {

/// Not registered with spdlog, so the host program's loggers and levels stay its own.
spdlog::logger* make_logger() {
  auto* logger = new spdlog::logger("rudajit", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("rudajit: %l: %v");
  logger->set_level(spdlog::level::warn);

  const std::string name = environment("RUDAJIT_LOG");
  if (const auto level = spdlog::level::from_str(name); level != spdlog::level::off || name == "off") {
    logger->set_level(level);
  } else if (!name.empty()) {
    logger->warn("RUDAJIT_LOG is \"{}\", which is none of trace, debug, info, warn, error, critical, off", name);
  }
  return logger;
}

struct Destination {
  std::mutex mutex;
  LogSink sink;
  LogLevel least = LogLevel::warning;
};

/// Never destroyed: another thread may log while the process exits.
Destination& destination() {
  static auto& only = *new Destination;
  return only;
}

void log(LogLevel level, std::string_view message) {
  const ForkGuard guard;
  Destination& to = destination();
  const std::scoped_lock lock(to.mutex);
  if (to.sink) {
    if (level >= to.least) to.sink(level, message);
    return;
  }
  static spdlog::logger* const logger = make_logger();
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn};
  logger->log(levels.at(static_cast<std::size_t>(level)), spdlog::string_view_t(message));
}

}  // namespace

void set_log_sink(LogSink sink, LogLevel least) {
  const ForkGuard guard;
  const std::scoped_lock lock(destination().mutex);
  std::swap(destination().sink, sink);
  destination().least = least;
}

void log_debug(std::string_view message) { log(LogLevel::debug, message); }
void log_info(std::string_view message) { log(LogLevel::info, message); }
void log_warning(std::string_view message) { log(LogLevel::warning, message); }

}  // namespace rudajit
