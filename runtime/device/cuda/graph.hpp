// Work captured in a CUDA graph. The context must be current.
#pragma once

#include <functional>
#include <memory>

#include "runtime/device/cuda/driver.hpp"

namespace rudajit {

class Graph {
 public:
  /// Captures what `work` puts on the stream, and runs none of it.
  Graph(const Driver& driver, CUstream stream, const std::function<void()>& work);

  void replay(CUstream stream) const;

 private:
  const Driver& driver_;
  std::shared_ptr<CUgraphExec_st> instance_;
};

/// Seconds that one replay of the work takes.
double time_in_graph(const Driver& driver, CUstream stream, const std::function<void()>& work);

}  // namespace rudajit
