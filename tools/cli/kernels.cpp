// rudajit kernels: lists the kernel templates and their parameters.
#include "rudajit/kernels.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tools/cli/command.hpp"

namespace rudajit::cli {
namespace {

std::string_view device_of(const KernelInfo& kernel) { return kernel.cuda ? "cuda" : "cpu"; }

void print_kernel(const KernelInfo& kernel) {
  fmt::print("{} ({}): {}\n", kernel.name, device_of(kernel), kernel.summary);
  for (const ParameterInfo& parameter : kernel.parameters) {
    fmt::print("  {:<22} {}\n", parameter.name + "=" + parameter.default_value, parameter.accepts);
  }
}

Json json_of(const KernelInfo& kernel) {
  Json parameters = Json::array();
  for (const ParameterInfo& parameter : kernel.parameters) {
    parameters.push_back(
        {{"name", parameter.name}, {"default", parameter.default_value}, {"accepts", parameter.accepts}});
  }
  return {
      {"name", kernel.name}, {"device", device_of(kernel)}, {"summary", kernel.summary}, {"parameters", parameters}};
}

class Kernels final : public Command {
 public:
  Usage usage() override { return {"kernels", "List the kernel templates, with their parameters and defaults", {}}; }

  bool execute(Json* json) override {
    for (const KernelInfo& kernel : kernels()) {
      if (json != nullptr) {
        (*json)["kernels"].push_back(json_of(kernel));
      } else {
        print_kernel(kernel);
      }
    }
    return true;
  }
};

}  // namespace

std::unique_ptr<Command> kernels_command() { return std::make_unique<Kernels>(); }

}  // namespace rudajit::cli
