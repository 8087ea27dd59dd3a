// A GPU's primary context, which the CUDA runtime and PyTorch use too, and memory in it.
#pragma once

#include <cstddef>

#include "rudajit/device.hpp"
#include "runtime/device/cuda/driver.hpp"

namespace rudajit {

struct Context {
  const Driver* driver;
  CUcontext handle;

  /// Allocating and freeing are allowed while a graph is being captured, on this thread or another.
  [[nodiscard]] Buffer allocate(std::size_t bytes) const;
  /// Host memory that kernels reach at the same address, until the process ends. The context must be current.
  [[nodiscard]] void* allocate_mapped(std::size_t bytes) const;

  /// For destructors, which have nobody to tell of a failure and may run after the driver has shut down.
  void clean_up(const std::function<void()>& release) const noexcept;
};

/// Makes the context current on this thread. If another one was, it is again afterwards.
class CurrentContext {
 public:
  explicit CurrentContext(const Context& context);
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

struct Capture {
  bool active = false;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
};

Capture capture_on(const Driver& driver, CUstream stream);

inline CUstream handle_of(Stream stream) { return static_cast<CUstream>(stream.handle); }
inline CUdeviceptr address_of(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

}  // namespace rudajit
