// Where kernels run, and memory there.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "rudajit/tensor.hpp"

namespace RUDAJIT_API rudajit {

class Backend;

/// A CUstream, or the default stream when null. Devices other than CUDA finish each call before it returns.
struct Stream {
  void* handle = nullptr;
};

/// Device memory, aligned to 256 bytes. Copies share it, and the last one frees it.
using Buffer = std::shared_ptr<std::byte>;

/// A handle: cheap to copy, valid until the process ends, and safe to use from many threads.
class Device {
 public:
  /// "cpu", "cpu:TARGET", "cuda", "cuda:N", "sim" or "sim:sm_XX".
  /// Throws ArgumentError for a bad name, and Error with the reason for a device that is not there.
  static Device open(std::string_view name);
  /// The first GPU where there is one, and else the CPU.
  static Device best();

  /// The name that open() takes.
  [[nodiscard]] std::string name() const;
  /// The hardware's own name, such as "NVIDIA H100 80GB HBM3".
  [[nodiscard]] std::string model() const;
  [[nodiscard]] std::string target() const;
  /// The N of cuda:N, or -1 for a device that works in the host's memory.
  [[nodiscard]] int cuda_ordinal() const;

  [[nodiscard]] Buffer allocate(std::size_t bytes) const;
  /// The simulator reports every access outside its own memory. This lets it use the host's arrays, and keeps it for
  /// this thread, while the result lives. Other devices need no such thing, and return null.
  [[nodiscard]] std::shared_ptr<void> borrow(std::span<const TensorView* const> arrays) const;
  /// Both copies are ordered on the stream, and finished on return.
  void upload(void* to, std::span<const std::byte> from, Stream stream = {}) const;
  void download(std::span<std::byte> to, const void* from, Stream stream = {}) const;
  /// A stream that lives as long as the pointer does.
  [[nodiscard]] std::shared_ptr<const Stream> create_stream() const;
  void synchronize(Stream stream = {}) const;

  /// Seconds that the device spends on what `work` puts on the stream that it is given, without the host's share.
  /// A GPU captures the work in a graph and times a replay, so its calls must be warm.
  [[nodiscard]] double time(const std::function<void(Stream)>& work) const;

  [[nodiscard]] Backend& backend() const { return *backend_; }
  bool operator==(const Device&) const = default;

 private:
  explicit Device(Backend& backend) : backend_(&backend) {}
  Backend* backend_;
};

/// The threads that a call on the CPU uses: RUDAJIT_THREADS, or else OpenMP's default.
int cpu_threads();
void set_cpu_threads(int count);

}  // namespace RUDAJIT_API rudajit
