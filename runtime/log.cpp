#include "runtime/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "codegen/environment.hpp"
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

void log(spdlog::level::level_enum level, std::string_view message) {
  const ForkGuard guard;
  static spdlog::logger* const logger = make_logger();
  logger->log(level, spdlog::string_view_t(message));
}

}  // namespace

void log_debug(std::string_view message) { log(spdlog::level::debug, message); }
void log_info(std::string_view message) { log(spdlog::level::info, message); }
void log_warning(std::string_view message) { log(spdlog::level::warn, message); }

}  // namespace rudajit
