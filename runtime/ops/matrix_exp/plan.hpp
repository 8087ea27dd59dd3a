// Which kernel takes a batch of matrices, and with what geometry.
#pragma once

#include <array>
#include <vector>

#include "common/base.hpp"
#include "rudajit/tensor.hpp"
#include "runtime/device/backend.hpp"

namespace rudajit::expm {

inline constexpr int max_order = 1 << 20;

/// In the order of the comptime parameter's choices.
enum class Complexity : int { real, interleaved, planar };

/// All that decides a variant. The size of the batch is no part of it, so a matrix gives the same bits in any.
struct Problem {
  DType stored;  ///< of one real or imaginary part
  Complexity layout;
  bool wide;  ///< computes in float64
  int order;

  [[nodiscard]] int parts() const { return layout == Complexity::real ? 1 : 2; }
  [[nodiscard]] int float_bytes() const { return wide ? 8 : 4; }

  /// Of a template whose parameters are those of kind_parameters(), and then `more`.
  template <class... More>
  [[nodiscard]] Variant variant(const KernelTemplate& kernel, const Target& target, More... more) const {
    return {kernel, target, {static_cast<int>(stored), static_cast<int>(layout), wide ? 1 : 0, more...}};
  }
};

/// The parameters dtype, layout and compute, and then `more`.
std::vector<Parameter> kind_parameters(std::initializer_list<Parameter> more);

struct HostPlan {
  Variant variant;
  i64 task_matrices;
  bool shares;     ///< one task, which shares each of its steps out among the threads
  i64 work_bytes;  ///< scratch of one task
};

HostPlan plan_host(const Problem& problem, i64 count, const Target& target, Capacity capacity);
std::array<const KernelTemplate*, 2> host_templates();

struct CudaPlan {
  Launch launch;
  // Only for matrices that do not fit on a multiprocessor: see TilesArguments.
  int benches = 0;
  int tiles_across = 0;
  i64 bench_bytes = 0;
  i64 matrices_offset = 0;
};

CudaPlan plan_cuda(const Problem& problem, i64 count, const Target& target, Capacity capacity);
std::array<const KernelTemplate*, 3> cuda_templates();

}  // namespace rudajit::expm
