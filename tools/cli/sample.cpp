// rudajit sample: writes the model that `run` and `warm` take when they are given none.
#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/terminal.hpp"
#include "tools/support/gguf_writer.hpp"
#include "tools/support/sample_model.hpp"

namespace rudajit::cli {
namespace {

class Sample final : public Command {
 public:
  Usage usage() override {
    return {"sample", "Write the sample model, which holds every format", {{"FILE", &path_, "A new file", true}}};
  }

  bool execute(Json* json) override {
    if (std::filesystem::exists(path_)) throw Error(printable(path_) + " exists; name a new file");
    const std::vector<std::byte> model = support::sample_model();
    support::write_file(path_, model);
    if (json != nullptr) {
      *json = {{"path", path_}, {"bytes", model.size()}};
    } else {
      fmt::print("wrote {} bytes to {}\n", model.size(), printable(path_));
    }
    return true;
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> sample_command() { return std::make_unique<Sample>(); }

}  // namespace rudajit::cli
