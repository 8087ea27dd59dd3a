// rudajit emit: prints one variant of a kernel at one stage of its compilation.
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "tools/cli/command.hpp"

namespace rudajit::cli {
namespace {

Stage stage_named(const std::string& name) {
  if (name == "source") return Stage::source;
  if (name == "ptx") return Stage::ptx;
  if (name == "asm") return Stage::assembly;
  if (name == "binary") return Stage::binary;
  throw ArgumentError(fmt::format("--stage is {:?}; it takes source, ptx, asm or binary", name));
}

std::string hexadecimal(const std::string& bytes) {
  std::string digits;
  for (const char byte : bytes) digits += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return digits;
}

class Emit final : public Command {
 public:
  Usage usage() override {
    return {"emit",
            "Print a kernel's generated source, PTX, assembly or binary",
            {{"KERNEL", &kernel_, "A name that `rudajit kernels` lists, or your own FILE.cu[:ENTRY]", true},
             {"PARAMETERS", &settings_, "Each as NAME=VALUE; those left out take their defaults"},
             {"--target", &target_, "Default: this machine's, or sm_90 for a CUDA kernel where there is no GPU"},
             {"--stage", &stage_, "source (default), ptx, asm or binary"}}};
  }

  bool execute(Json* json) override {
    const Stage stage = stage_named(stage_);
    if (stage == Stage::binary && json == nullptr && isatty(STDOUT_FILENO) != 0) {
      throw ArgumentError("--stage binary does not write to a terminal; redirect it to a file");
    }
    const std::string output = emit(kernel_, parameters_of(settings_), target_, stage);
    if (json != nullptr) {
      *json = {
          {"kernel", kernel_}, {"stage", stage_}, {"output", stage == Stage::binary ? hexadecimal(output) : output}};
    } else {
      std::fwrite(output.data(), 1, output.size(), stdout);
    }
    return true;
  }

 private:
  std::string kernel_;
  std::vector<std::string> settings_;
  std::string target_;
  std::string stage_ = "source";
};

}  // namespace

std::map<std::string, std::string> parameters_of(const std::vector<std::string>& settings) {
  std::map<std::string, std::string> parameters;
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) throw ArgumentError(fmt::format("{:?} is not of the form NAME=VALUE", setting));
    const std::string name = setting.substr(0, equals);
    if (!parameters.emplace(name, setting.substr(equals + 1)).second) {
      throw ArgumentError(fmt::format("the parameter {:?} is given twice", name));
    }
  }
  return parameters;
}

std::unique_ptr<Command> emit_command() { return std::make_unique<Emit>(); }

}  // namespace rudajit::cli
