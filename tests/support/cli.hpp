// Runs the `rudajit` program as a user does.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace rudajit::test {

struct CliResult {
  int status = -1;
  std::string out;
  std::string err;

  /// Throws unless all of stdout is one JSON value.
  [[nodiscard]] nlohmann::json json() const { return nlohmann::json::parse(out); }
};

/// The first argument is the program's path. `meanwhile` gets the id of its process.
CliResult run_program(std::vector<std::string> arguments, const std::function<void(int)>& meanwhile = {});

/// The arguments reach the program as they are, with no shell between.
CliResult rudajit_cli(std::vector<std::string> arguments);

}  // namespace rudajit::test
