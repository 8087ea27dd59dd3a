#include "tools/bench/result.hpp"

#include <algorithm>

namespace rudajit::bench {
namespace {

/// Far above any rounding, and far below what a wrong kernel gives.
constexpr double peer_error_bound = 0.05;

std::optional<double> seconds_if_right(const std::optional<Figure>& peer) {
  return peer && peer->error <= peer_error_bound ? std::optional(peer->seconds) : std::nullopt;
}

}  // namespace

bool Cell::is_right() const {
  return ours.error <= timing::allowed_error(operation == Operation::matmul ? shape : Shape{support::pooled_outputs, 1},
                                             precision, dtype);
}

std::optional<double> Cell::ggml_seconds() const { return seconds_if_right(ggml); }

std::optional<double> Cell::cublas_seconds() const { return seconds_if_right(cublas); }

std::optional<double> Cell::speedup() const {
  const std::optional<double> theirs = ggml_seconds();
  return theirs ? std::optional(*theirs / ours.seconds) : std::nullopt;
}

std::optional<double> Cell::gpu_limit_seconds(const Limits& limits) const {
  if (limits.launch_seconds == 0 || (operations != 0 && peak_rate == 0)) return std::nullopt;
  const double arithmetic = operations == 0 ? 0 : operations / (0.75 * peak_rate);
  return limits.launch_seconds + std::max(bytes / (0.8 * limits.memory_rate), arithmetic);
}

std::optional<bool> Cell::meets_gpu_target(const Limits& limits) const {
  const std::optional<double> limit = gpu_limit_seconds(limits);
  const std::optional<double> theirs = ggml_seconds();
  const std::optional<double> unquantized = cublas_seconds();
  if (!limit) return std::nullopt;
  if (operation == Operation::gather)
    return theirs ? std::optional(is_right() && ours.seconds <= *theirs) : std::nullopt;
  if (!multiplies_matrices(operation)) return is_right() && ours.seconds <= *limit;
  const bool races_cublas = operation == Operation::matmul && rows <= 64;
  if (!theirs || (races_cublas && !unquantized)) return std::nullopt;
  return is_right() && ours.seconds <= std::max(*theirs / 2, *limit) && (!races_cublas || ours.seconds < *unquantized);
}

}  // namespace rudajit::bench
