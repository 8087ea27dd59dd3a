// The `rudajit` program: parses the command line, and turns a command's outcome into output and an exit status.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "tools/cli/command.hpp"

namespace rudajit::cli {
namespace {

constexpr int done = 0;
constexpr int failed = 1;
constexpr int wrong_usage = 2;
constexpr int largest_number = 1 << 20;

template <class Value>
void declare(CLI::App& parser, const Option& option, Value& value) {
  CLI::Option* added = parser.add_option(option.name, value, option.help)->required(option.required);
  // `--target sm_90 model.gguf` gives the model to the command, not to the list.
  if (option.name.starts_with("--")) added->allow_extra_args(false);
  if constexpr (std::is_same_v<Value, int> || std::is_same_v<Value, std::vector<int>>) {
    added->check(CLI::Range(1, largest_number).description(""));
  }
}

void declare(CLI::App& parser, const Option& option, bool& value) { parser.add_flag(option.name, value, option.help); }

int execute(Command& command, const std::string& cache_dir, bool as_json) {
  Json json = Json::object();
  int status = done;
  try {
    if (!cache_dir.empty()) set_cache_dir(cache_dir);
    if (!command.execute(as_json ? &json : nullptr)) status = failed;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "rudajit: {}\n", error.what());
    json["error"] = error.what();
    status = dynamic_cast<const ArgumentError*>(&error) != nullptr ? wrong_usage : failed;
  }
  // Names from a file may be any bytes: they leave as ASCII, with U+FFFD for what is not UTF-8.
  if (as_json) fmt::print("{}\n", json.dump(-1, ' ', true, Json::error_handler_t::replace));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error("cannot write to the standard output");
  return status;
}

int parse_and_execute(int argc, char** argv) {
  const std::array commands{run_command(),     warm_command(),   tune_command(),  emit_command(),
                            kernels_command(), doctor_command(), sample_command()};
  std::string cache_dir;
  bool as_json = false;
  Command* chosen = nullptr;

  CLI::App app("Generates, compiles, caches and runs kernels for GGUF models.", "rudajit");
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
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? done : wrong_usage;
  }
  if (chosen == nullptr) {
    fmt::print(stderr, "{}", app.help());
    return wrong_usage;
  }
  return execute(*chosen, cache_dir, as_json);
}

}  // namespace
}  // namespace rudajit::cli

int main(int argc, char** argv) try {
  return rudajit::cli::parse_and_execute(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "rudajit: %s\n", error.what());
  return rudajit::cli::failed;
}
