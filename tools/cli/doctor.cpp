// rudajit doctor: says what is installed and what is missing, and tries each device.
#include "rudajit/doctor.hpp"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/trial.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::cli {
namespace {

struct Row {
  std::string subject;
  std::string state;  ///< ok, missing or failed
  std::string detail;
};

/// Packs a small weight and multiplies by it, which takes the compiler, the cache, the loader and the device.
std::string self_test(const Device& device) {
  constexpr std::array<std::int64_t, 2> shape{64, 256};
  const Format format = Format::named("q8_0");
  const std::vector<std::byte> blocks = support::random_blocks(format, shape[0] * shape[1], 1);
  const Weight weight(blocks, format, shape, false, device);
  const support::BlockMatrix matrix{.blocks = blocks, .format = format, .n = shape[0], .k = shape[1]};
  const double error = try_matmul(weight, matrix, 8, Precision::exact, DType::float32).error;
  const std::string summary = fmt::format("{} ({}), matmul error {:.1e}", device.model(), device.target(), error);
  if (!(error <= error_bound(Precision::exact, DType::float32))) throw Error(summary + ", which is too large");
  return summary;
}

Row try_device(const DeviceFinding& device) {
  const std::string subject = "device " + device.name;
  try {
    return {subject, "ok", self_test(Device::open(device.name))};
  } catch (const Error& error) {
    return {subject, device.has_compiler ? "failed" : "missing", error.what()};
  }
}

class Doctor final : public Command {
 public:
  Usage usage() override { return {"doctor", "Show the compilers, driver and caches found, and try each device", {}}; }

  bool execute(Json* json) override {
    bool healthy = true;
    const auto show = [&](const Row& row) {
      healthy = healthy && row.state != "failed";
      if (json != nullptr) {
        (*json)["checks"].push_back({{"subject", row.subject}, {"state", row.state}, {"detail", row.detail}});
      } else {
        fmt::print("{:<16} {:<8} {}\n", row.subject, row.state, row.detail);
      }
    };
    const DoctorReport report = doctor();
    for (const Finding& part : report.parts) show({part.subject, part.usable ? "ok" : "missing", part.detail});
    for (const DeviceFinding& device : report.devices) show(try_device(device));
    return healthy;
  }
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<Doctor>(); }

}  // namespace rudajit::cli
