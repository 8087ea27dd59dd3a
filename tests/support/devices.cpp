#include "support/devices.hpp"

#include <doctest/doctest.h>

#include <sstream>

#include "codegen/compiler.hpp"
#include "codegen/environment.hpp"
#include "runtime/device/backend.hpp"
#include "runtime/device/cuda/gpus.hpp"

namespace rudajit::test {
namespace {

std::string device_names() {
  if (std::string chosen = environment("RUDAJIT_TEST_DEVICES"); !chosen.empty()) return chosen;
  static const bool has_gpu = [] {
    if (gpu_targets().empty()) report_skipped("there is no GPU, so no test runs on cuda");
    return !gpu_targets().empty();
  }();
  return has_gpu ? "cpu,sim,cuda" : "cpu,sim";
}

std::vector<Device> devices_where(bool (*wanted)(const Target&), const std::string& needed) {
  std::vector<Device> found = devices();
  std::erase_if(found, [&](const Device& device) { return !wanted(device.backend().target()); });
  if (found.empty()) report_skipped("it needs " + needed);
  return found;
}

}  // namespace

std::vector<Device> devices() {
  std::vector<Device> found;
  std::istringstream names(device_names());
  for (std::string name; std::getline(names, name, ',');) found.push_back(Device::open(name));
  return found;
}

std::vector<Device> cuda_devices() {
  return devices_where([](const Target& target) { return target.is_cuda(); }, "a GPU or the simulator");
}

std::vector<Device> real_gpus() { return devices_where(needs_nvrtc, "a GPU"); }

void report_skipped(const std::string& reason) { MESSAGE("skipped: " << reason); }

}  // namespace rudajit::test
