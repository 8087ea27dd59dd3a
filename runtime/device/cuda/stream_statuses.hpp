// The status words of a GPU's streams. They lie in host memory, so reading one costs no copy.
//
// Nothing tells us when a caller's stream is destroyed, so streams share a fixed number of words by their ids, and a
// kernel writes a mark that says whose it is. A graph may be launched on any stream, so all graphs have one word, which
// every stream reports.
#pragma once

#include <atomic>
#include <mutex>

#include "common/status.hpp"
#include "runtime/device/cuda/context.hpp"

namespace rudajit {

/// The context must be current in both calls.
class StreamStatuses {
 public:
  explicit StreamStatuses(const Context& context) : context_(context) {}

  Status of(CUstream stream);
  /// Whether the stream's kernels, or a graph's, have set their word since the last time.
  bool take(CUstream stream);

 private:
  [[nodiscard]] Status of_graphs() const;
  [[nodiscard]] Status of_eager(CUstream stream) const;

  Context context_;
  std::mutex allocating_;
  std::atomic<i32*> words_ = nullptr;  ///< never freed: a graph may hold the address until the process ends
};

}  // namespace rudajit
