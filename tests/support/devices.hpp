// The devices that one test body runs on.
//
// RUDAJIT_TEST_DEVICES lists them, such as "cuda" or "cpu,sim:sm_80". By default they are cpu, sim, and cuda where
// there is a GPU. A test that needs the host compiler whatever that list says goes in the suite "host compiler",
// which a machine without it leaves out: --test-suite-exclude="host compiler".
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "rudajit/device.hpp"

namespace rudajit::test {

std::vector<Device> devices();
/// Those of devices() that run CUDA kernels. If there is none, it reports the test as skipped.
std::vector<Device> cuda_devices();
/// Those of devices() that are real GPUs. If there is none, it reports the test as skipped.
std::vector<Device> real_gpus();

/// Says that the running test, or a part of it, was skipped.
void report_skipped(const std::string& reason);

/// Sets the number of CPU threads while this lives.
struct ScopedThreads {
  explicit ScopedThreads(int count) { set_cpu_threads(count); }
  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;
  ~ScopedThreads() { set_cpu_threads(before); }
  int before = cpu_threads();
};

/// An array in a device's memory.
template <class T>
class DeviceArray {
 public:
  DeviceArray(Device device, const std::vector<T>& values)
      : device_(device), size_(values.size()), memory_(device.allocate(size_ * sizeof(T))) {
    device.upload(data(), std::as_bytes(std::span(values)));
  }
  DeviceArray(Device device, std::size_t size) : DeviceArray(device, std::vector<T>(size)) {}

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(memory_.get()); }

  [[nodiscard]] std::vector<T> read(Stream stream = {}) const {
    std::vector<T> values(size_);
    device_.download(std::as_writable_bytes(std::span(values)), data(), stream);
    return values;
  }

 private:
  Device device_;
  std::size_t size_;
  Buffer memory_;
};

}  // namespace rudajit::test
