// The `rudajit` program: parses the command line, and turns a command's outcome into output and an exit status.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "rudajit/version.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/terminal.hpp"

namespace rudajit::cli {
namespace {

constexpr int done = 0;
constexpr int failed = 1;
constexpr int wrong_usage = 2;
constexpr int largest_number = 1 << 20;

// Checks return their complaint, or nothing.

/// An empty value is most often an unset shell variable, and must not pass for the default.
std::string check_text(const std::string& text) { return text.empty() ? "the value is empty" : ""; }

/// Writes the number anew, since the parser would read 010 as 8.
std::string check_number(std::string& text) {
  int number = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 1 || number > largest_number) {
    return fmt::format("got \"{}\", but it takes one whole number from 1 to {}", printable(text), largest_number);
  }
  text = std::to_string(number);
  return "";
}

template <class Value>
void declare(CLI::App& parser, const Option& option, Value& value) {
  CLI::Option* added = parser.add_option(option.name, value, option.help)->required(option.required);
  // `--target sm_90 model.gguf` gives the model to the command, not to the list.
  if (option.name.starts_with("--")) added->allow_extra_args(false);
  if constexpr (std::is_same_v<Value, int> || std::is_same_v<Value, std::vector<int>>) {
    added->transform(CLI::Validator(check_number, ""));
  } else {
    added->check(check_text);
  }
}

void declare(CLI::App& parser, const Option& option, bool& value) { parser.add_flag(option.name, value, option.help); }

/// Ends the output, and returns the status.
int finish(int status, const Json* json) {
  // Names from a file may be any bytes: they leave as ASCII, with U+FFFD for what is not UTF-8.
  if (json != nullptr) fmt::print("{}\n", json->dump(-1, ' ', true, Json::error_handler_t::replace));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error("cannot write to the standard output");
  return status;
}

int stop(int status, const std::string& reason, Json* json) {
  std::fflush(stdout);
  fmt::print(stderr, "rudajit: {}\n", reason);
  if (json != nullptr) (*json)["error"] = reason;
  return finish(status, json);
}

int execute(Command& command, const std::string& cache_dir, Json* json) {
  bool succeeded = false;
  try {
    if (!cache_dir.empty()) set_cache_dir(cache_dir);
    succeeded = command.execute(json);
  } catch (const ArgumentError& error) {
    return stop(wrong_usage, error.what(), json);
  } catch (const std::exception& error) {
    return stop(failed, error.what(), json);
  }
  return finish(succeeded ? done : failed, json);
}

std::string explain(const CLI::ParseError& error, const CLI::App& app, std::string_view first_argument) {
  if (const auto chosen = app.get_subcommands(); !chosen.empty()) {
    return fmt::format("{}\nSee `rudajit {} --help`.", error.what(), chosen.front()->get_name());
  }
  std::string names;
  for (const CLI::App* command : app.get_subcommands({})) names += (names.empty() ? "" : ", ") + command->get_name();
  return fmt::format("\"{}\" is not a command. The commands are {}.", printable(first_argument), names);
}

int parse_and_execute(int argc, char** argv) {
  const std::array commands{run_command(),     warm_command(),   tune_command(),  emit_command(),
                            kernels_command(), doctor_command(), cache_command(), sample_command()};
  std::string cache_dir;
  bool as_json = false;
  Json json = Json::object();
  Command* chosen = nullptr;

  CLI::App app("Generates, compiles, caches and runs kernels for GGUF models.", "rudajit");
  app.set_version_flag("--version", "rudajit " + std::string(rudajit::version()));
  app.require_subcommand(0, 1);
  for (const auto& command : commands) {
    Usage usage = command->usage();
    usage.options.push_back({"--cache-dir", &cache_dir, "The writable cache, in place of RUDAJIT_CACHE_DIR"});
    usage.options.push_back({"--json", &as_json, "Print one JSON object"});
    CLI::App* parser = app.add_subcommand(usage.name, usage.summary);
    parser->callback([&chosen, &command] { chosen = command.get(); });
    for (const Option& option : usage.options) {
      std::visit([&](auto* value) { declare(*parser, option, *value); }, option.value);
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return finish(app.exit(help_or_version), nullptr);
  } catch (const CLI::ParseError& error) {
    // The parser may have stopped before it came to the flag.
    as_json = std::count(argv + 1, argv + argc, std::string_view("--json")) > 0;
    return stop(wrong_usage, explain(error, app, argv[1]), as_json ? &json : nullptr);
  }
  if (chosen == nullptr) {
    fmt::print(stderr, "{}", app.help());
    return wrong_usage;
  }
  return execute(*chosen, cache_dir, as_json ? &json : nullptr);
}

}  // namespace
}  // namespace rudajit::cli

int main(int argc, char** argv) try {
  return rudajit::cli::parse_and_execute(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "rudajit: %s\n", error.what());
  return rudajit::cli::failed;
}
