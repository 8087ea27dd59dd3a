// What a run has measured, and how it stands against the targets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/options.hpp"
#include "tools/timing/contest.hpp"

namespace rudajit::bench {

/// Rates are per second, and 0 where they were not measured.
struct Limits {
  double memory_rate = 0;  ///< bytes: read on a CPU; read and written by a copy on a GPU
  double f32_rate = 0;     ///< operations, on a CPU
  double int8_rate = 0;    ///< operations, on a CPU
  double launch_seconds = 0;
};

struct Cell {
  Operation operation = Operation::matmul;
  Format format;
  Shape shape;
  std::int64_t rows = 0;
  Precision precision = Precision::exact;
  DType dtype = DType::float32;
  double bytes = 0;
  double operations = 0;
  Figure ours{};
  std::optional<timing::Contest> contest{};  ///< where its winner was timed, in place of the usual plan
  std::optional<double> epilogue_seconds{};
  std::optional<Figure> ggml{};
  std::optional<Figure> cublas{};
  /// The operations per second that rudajit is compared with: the CPU's peak, or cuBLAS's on this shape.
  double peak_rate = 0;
  double memory_rate = 0;  ///< on a CPU, measured with this cell: of reading for a matmul, and else of copying

  [[nodiscard]] bool is_right() const;
  /// A peer that gives wrong answers sets no pace.
  [[nodiscard]] std::optional<double> ggml_seconds() const;
  [[nodiscard]] std::optional<double> cublas_seconds() const;
  [[nodiscard]] std::optional<double> speedup() const;

  /// On a GPU: one empty launch, plus the longer of the bytes at 80% of the copy rate and the operations at 75% of
  /// cuBLAS's rate.
  [[nodiscard]] std::optional<double> gpu_limit_seconds(const Limits& limits) const;
  /// For a matmul: twice ggml's speed, or the limit if that is easier; and up to 64 rows, faster than cuBLAS. For
  /// gather: ggml's speed. Otherwise the limit.
  [[nodiscard]] std::optional<bool> meets_gpu_target(const Limits& limits) const;
};

struct Results {
  std::string device;
  Limits limits;
  std::vector<Cell> cells;
  std::vector<std::string> failures;       ///< of rudajit
  std::vector<std::string> peer_failures;  ///< which cost only that peer's figures
};

}  // namespace rudajit::bench
