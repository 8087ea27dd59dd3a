// A command of the CLI. A new one is a file, a line at the end of this one, and an entry in main.cpp.
#pragma once

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

namespace rudajit::cli {

using Json = nlohmann::ordered_json;

/// Plain data, so that only main.cpp pays for compiling the parser.
struct Option {
  /// "--name" for an option or a flag, "NAME" for a positional argument.
  std::string name;
  /// Holds the default, and takes what the user gives. A bool is a flag, a list may repeat, and numbers are positive.
  std::variant<bool*, int*, std::string*, std::vector<int>*, std::vector<std::string>*> value;
  std::string help;
  bool required = false;
};

struct Usage {
  std::string name;
  std::string summary;
  std::vector<Option> options;
};

class Command {
 public:
  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  virtual Usage usage() = 0;
  /// Fills `json` where that is given, and else prints text. Returns whether it succeeded.
  /// An ArgumentError means wrong usage, and any other exception a failure.
  virtual bool execute(Json* json) = 0;
};

/// Of settings of the form NAME=VALUE. Throws ArgumentError.
std::map<std::string, std::string> parameters_of(const std::vector<std::string>& settings);

std::unique_ptr<Command> run_command();
std::unique_ptr<Command> warm_command();
std::unique_ptr<Command> tune_command();
std::unique_ptr<Command> emit_command();
std::unique_ptr<Command> kernels_command();
std::unique_ptr<Command> sample_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> cache_command();

}  // namespace rudajit::cli
