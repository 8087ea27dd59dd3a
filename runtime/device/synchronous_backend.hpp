// What the devices share whose memory is the host's, and whose calls finish before they return.
#pragma once

#include <algorithm>
#include <chrono>

#include "runtime/device/backend.hpp"

namespace rudajit {

class SynchronousBackend : public Backend {
 public:
  void upload(void* to, std::span<const std::byte> from, Stream /*stream*/) override {
    std::ranges::copy(from, static_cast<std::byte*>(to));
  }
  void download(std::span<std::byte> to, const void* from, Stream /*stream*/) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.begin());
  }
  std::shared_ptr<const Stream> create_stream() override { return std::make_shared<const Stream>(); }
  void synchronize(Stream /*stream*/) override {}

  double time(const std::function<void(Stream)>& work) override {
    const auto start = std::chrono::steady_clock::now();
    work({});
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

}  // namespace rudajit
