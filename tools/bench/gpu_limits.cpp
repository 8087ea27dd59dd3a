#include <chrono>
#include <cstddef>
#include <vector>

#include "tools/bench/checked_call.hpp"
#include "tools/bench/limits.hpp"
#include "tools/timing/race.hpp"

namespace rudajit::bench {
namespace {

constexpr std::size_t copy_bytes = std::size_t{1} << 30;
constexpr void* none = nullptr;
constexpr int copies = 16;
constexpr int launches = 256;
constexpr const char* empty_kernel =
    ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n";

}  // namespace

Limits measure_gpu_limits(const Device& device, const Options& options) {
  const SharedLibrary driver("libcuda.so.1");
  int handle = 0;
  void* context = nullptr;
  void* module = nullptr;
  void* kernel = nullptr;
  call(driver, "cuDeviceGet", &handle, options.gpu_ordinal());
  call(driver, "cuDevicePrimaryCtxRetain", &context, handle);
  call(driver, "cuCtxSetCurrent", context);
  call(driver, "cuModuleLoadData", &module, empty_kernel);
  call(driver, "cuModuleGetFunction", &kernel, module, "empty");

  const Buffer from = device.allocate(copy_bytes);
  const Buffer to = device.allocate(copy_bytes);
  // Outside a graph, where the driver is free to pick its fastest way to copy.
  const auto seconds_per_copy = [&] {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < copies; ++i) call(driver, "cuMemcpyDtoDAsync_v2", to.get(), from.get(), copy_bytes, none);
    call(driver, "cuCtxSynchronize");
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / copies;
  };
  const auto launch = [&](Stream stream) {
    for (int i = 0; i < launches; ++i) {
      call(driver, "cuLaunchKernel", kernel, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream.handle, none, none);
    }
  };
  const std::vector<Figure> figures = timing::race(
      {{.seconds_per_call = seconds_per_copy}, {.seconds_per_call = [&] { return device.time(launch) / launches; }}},
      options.rounds);
  return {.memory_rate = 2 * static_cast<double>(copy_bytes) / figures[0].seconds,
          .launch_seconds = figures[1].seconds};
}

}  // namespace rudajit::bench
