// Checks and times several ways to do one matmul, in turn.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "rudajit/device.hpp"
#include "tools/timing/workload.hpp"

namespace rudajit::timing {

struct Figure {
  double seconds = 0;  ///< of one call: the median
  double spread = 0;   ///< between the quartiles of those seconds
  double error = 0;    ///< relative L2, against f64
};

/// A batch that is checked, warm and ready to be timed.
struct Contender {
  double error = 0;
  std::function<double()> seconds_per_call;
};

/// Times the contenders in turn, `rounds` times over, so that a change in the machine's state touches them all.
std::vector<Figure> race(const std::vector<Contender>& contenders, int rounds);

/// Activations and room for results in a rudajit device's memory.
class DeviceOperands {
 public:
  /// Call `index` of a batch.
  using Call = std::function<void(int index, Stream)>;

  DeviceOperands(Device device, const Activations& x, Shape shape);

  [[nodiscard]] TensorView x(std::int64_t rows) const { return {x_.get(), dtype_, {rows, shape_.k}}; }
  [[nodiscard]] TensorView out(std::int64_t rows) const { return {out_.get(), dtype_, {rows, shape_.n}}; }

  /// Makes one call on poisoned results, and checks them.
  [[nodiscard]] Contender contender(const Batch& batch, const Expected& expected, const Call& call) const;
  /// The same for rudajit's matmul.
  [[nodiscard]] Contender contender(const Batch& batch, const Expected& expected, std::span<const Weight> copies,
                                    const MatmulOptions& options) const;

 private:
  Device device_;
  DType dtype_;
  Shape shape_;
  Buffer x_;
  Buffer out_;
};

/// As many packed copies as the batch takes.
std::vector<Weight> pack_copies(const support::BlockMatrix& w, const Batch& batch, Device device);

/// All ones is a NaN in every activation type.
inline constexpr std::byte poison{0xFF};

}  // namespace rudajit::timing
