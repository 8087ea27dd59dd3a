#include "runtime/device/cuda/context.hpp"

#include <algorithm>

#include "rudajit/error.hpp"
#include "runtime/log.hpp"

namespace rudajit {
namespace {

/// Without this, an allocation on any thread would invalidate a capture in the default, global mode.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) { driver_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver_.exchange_capture_mode.unchecked(&mode_); }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace

Buffer Context::allocate(std::size_t bytes) const {
  const CurrentContext current(*this);
  const RelaxedCapture relaxed(*driver);
  CUdeviceptr address = 0;
  try {
    driver->allocate(&address, std::max<std::size_t>(bytes, 1));
  } catch (const Error& error) {
    throw Error("cannot allocate " + std::to_string(bytes) + " bytes on the GPU: " + error.what());
  }
  // cuMemFree waits for the kernels that are under way, so a buffer may go right after a launch that uses it.
  return {
      reinterpret_cast<std::byte*>(address),  // NOLINT(performance-no-int-to-ptr)
      [context = *this](std::byte* memory) { context.clean_up([&] { context.driver->free(address_of(memory)); }); }};
}

void* Context::allocate_mapped(std::size_t bytes) const {
  const RelaxedCapture relaxed(*driver);
  void* memory = nullptr;
  driver->allocate_on_host(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  return memory;
}

void Context::clean_up(const std::function<void()>& release) const noexcept {
  try {
    const CurrentContext current(*this);
    const RelaxedCapture relaxed(*driver);
    release();
  } catch (const std::exception& error) {
    log_debug(error.what());
  }
}

CurrentContext::CurrentContext(const Context& context) : driver_(*context.driver) {
  CUcontext current = nullptr;
  driver_.get_context(&current);
  if (current == nullptr) {
    driver_.set_context(context.handle);
  } else if (current != context.handle) {
    driver_.push_context(context.handle);
    pushed_ = true;
  }
}

CurrentContext::~CurrentContext() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.pop_context.unchecked(&popped);
}

Capture capture_on(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  Capture capture;
  driver.get_capture_info(stream, &status, &capture.id, &capture.graph, nullptr, nullptr);
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) throw Error("an earlier error has spoilt this stream's capture");
  capture.active = status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return capture;
}

}  // namespace rudajit
