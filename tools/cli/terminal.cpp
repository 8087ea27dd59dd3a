#include "tools/cli/terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace rudajit::cli {

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

void show_progress(std::string_view things, std::int64_t done, std::int64_t total) {
  if (isatty(STDERR_FILENO) == 0) return;
  constexpr std::int64_t width = 30;
  std::string line;
  if (done < total) {
    line = fmt::format("[{:<{}}] {} of {} {}", std::string(done * width / total, '#'), width, done, total, things);
  }
  fmt::print(stderr, "\r\x1b[K{}", line);
}

}  // namespace rudajit::cli
