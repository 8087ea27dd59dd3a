#include "rudajit/doctor.hpp"

#include "codegen/clang.hpp"
#include "codegen/nvrtc.hpp"
#include "rudajit/error.hpp"
#include "runtime/cache_settings.hpp"
#include "runtime/device/cuda/driver.hpp"
#include "runtime/device/cuda/gpus.hpp"
#include "runtime/fork_guard.hpp"

namespace rudajit {
namespace {

Finding examine(const std::string& subject, const std::function<std::string()>& describe) {
  try {
    return {.subject = subject, .usable = true, .detail = describe()};
  } catch (const std::runtime_error& error) {
    return {.subject = subject, .usable = false, .detail = error.what()};
  }
}

std::string describe(const Compiler& compiler) { return compiler.version() + ", " + compiler.path(); }

std::string describe(const Driver& driver) { return "for CUDA " + driver.cuda_version() + ", " + driver.path(); }

std::string describe_cache(const std::string& folder, bool for_writing) {
  const cache::Amount held = cache::survey(folder, for_writing);
  return folder + ", " + std::to_string(held.files) + " entries in " + std::to_string(held.bytes >> 10) + " KiB";
}

}  // namespace

DoctorReport doctor() {
  const ForkGuard guard;
  const Finding host = examine("host compiler", [] { return describe(open_clang()); });
  const Finding nvrtc =
      examine("CUDA compiler", [] { return describe(open_nvrtc(driver_cuda_major().value_or(newest_cuda))); });

  DoctorReport report;
  report.parts = {host, nvrtc, examine("CUDA driver", [] { return describe(system_driver()); })};
  const cache::Folders folders = current_disk_cache()->folders();
  report.parts.push_back(examine("cache", [&] { return describe_cache(folders.writable, true); }));
  for (const std::string& folder : folders.read_only) {
    report.parts.push_back(examine("read-only cache", [&] { return describe_cache(folder, false); }));
  }

  const bool allowed = may_compile();
  report.devices = {{"cpu", allowed && host.usable}, {"sim", allowed && host.usable}};
  for (std::size_t ordinal = 0, gpus = gpu_targets().size(); ordinal < gpus; ++ordinal) {
    report.devices.push_back({"cuda:" + std::to_string(ordinal), allowed && nvrtc.usable});
  }
  return report;
}

}  // namespace rudajit
