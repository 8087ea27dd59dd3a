// One implementation of the matmul, as the benchmark sees it.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "rudajit/device.hpp"
#include "tools/bench/result.hpp"
#include "tools/bench/workload.hpp"

namespace rudajit::bench {

/// A batch that is checked, warm and ready to be timed.
struct Contender {
  double error = 0;
  std::function<double()> seconds_per_call;
};

/// Times the contenders in turn, `rounds` times over, so that a change in the machine's state touches them all.
std::vector<Figure> race(const std::vector<Contender>& contenders, int rounds);

/// Activations and room for results in a rudajit device's memory, for rudajit and cuBLAS.
class DeviceOperands {
 public:
  /// Call `index` of a batch.
  using Call = std::function<void(int index, Stream)>;

  DeviceOperands(Device device, const Activations& x, Shape shape);

  [[nodiscard]] TensorView x(std::int64_t rows) const { return {x_.get(), dtype_, {rows, shape_.k}}; }
  [[nodiscard]] TensorView out(std::int64_t rows) const { return {out_.get(), dtype_, {rows, shape_.n}}; }

  /// Makes one call on poisoned results, and checks them.
  [[nodiscard]] Contender contender(const Batch& batch, const Expected& expected, const Call& call) const;

 private:
  Device device_;
  DType dtype_;
  Shape shape_;
  Buffer x_;
  Buffer out_;
};

/// All ones is a NaN in every activation type.
inline constexpr std::byte poison{0xFF};

}  // namespace rudajit::bench
