// What an operation asks of a device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "codegen/variant.hpp"
#include "common/signature.hpp"
#include "common/status.hpp"
#include "rudajit/device.hpp"
#include "rudajit/error.hpp"

namespace rudajit {

struct Launch {
  Variant variant;
  /// Blocks on a GPU. On a CPU, grid[0] tasks, which the threads take in order as they fall idle.
  std::array<std::uint32_t, 3> grid{1, 1, 1};
  int threads = 1;  ///< of a block
  /// Dynamic shared memory of a block. On a CPU, each thread's own scratch, aligned to 64 bytes.
  int shared_bytes = 0;
  /// The kernel may start before the one ahead of it in the stream ends, and waits for it by itself
  /// (programmatic dependent launch). Before sm_90 it starts as any other does.
  bool overlaps = false;
  std::array<int, 2> block_yz{1, 1};  ///< of a user's kernel; `threads` counts all
  void** parameters = nullptr;        ///< of a user's kernel: where each argument lies, all within `arguments`
};

/// What planning may know of the hardware beyond its target. It decides run-time arguments, never a variant.
struct Capacity {
  int processors = 1;  ///< multiprocessors, or CPU threads
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string model() const = 0;
  /// Never arch-specific: a plan asks for that in its variants.
  [[nodiscard]] virtual const Target& target() const = 0;
  [[nodiscard]] virtual Capacity capacity() const = 0;
  [[nodiscard]] virtual int cuda_ordinal() const { return -1; }

  virtual Buffer allocate(std::size_t bytes) = 0;
  virtual std::shared_ptr<void> borrow(std::span<const TensorView* const> /*arrays*/) { return nullptr; }
  virtual void upload(void* to, std::span<const std::byte> from, Stream stream) = 0;
  virtual void download(std::span<std::byte> to, const void* from, Stream stream) = 0;
  virtual std::shared_ptr<const Stream> create_stream() = 0;
  virtual void synchronize(Stream stream) = 0;
  virtual double time(const std::function<void(Stream)>& work) = 0;

  /// Memory for the launches of one call, aligned to 256 bytes, with no set contents. Use Scratch.
  virtual void* take_scratch(std::size_t bytes, Stream stream) = 0;
  virtual void return_scratch(void* memory, Stream stream) noexcept = 0;

  /// The word that kernels on this stream set for a bad index; null where calls finish before they return. Use
  /// StatusWord.
  virtual Status stream_status(Stream /*stream*/) { return {}; }
  /// Whether that word was set. Clears it.
  virtual bool take_stream_status(Stream /*stream*/) { return false; }

  /// Of a user's kernel, which it loads as launch() does. Only devices that run CUDA have it.
  virtual const Signature& signature(const Variant& /*variant*/, Stream /*stream*/) {
    throw Error(name() + " runs no CUDA kernel");
  }
  /// Compiles and loads the variant on first need. `arguments` is the kernel's Arguments struct.
  virtual void launch(const Launch& launch, const void* arguments, Stream stream) = 0;
};

/// Scratch memory for the launches that are made while this lives.
class Scratch {
 public:
  Scratch(Backend& backend, std::size_t bytes, Stream stream)
      : backend_(backend), stream_(stream), memory_(bytes == 0 ? nullptr : backend.take_scratch(bytes, stream)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (memory_ != nullptr) backend_.return_scratch(memory_, stream_);
  }

  [[nodiscard]] unsigned char* data() const { return static_cast<unsigned char*>(memory_); }

 private:
  Backend& backend_;
  Stream stream_;
  void* memory_;
};

}  // namespace rudajit
