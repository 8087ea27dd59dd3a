// The inputs and the right answers of the operations other than matmul, and rudajit's way to do them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "tools/bench/options.hpp"

namespace rudajit::bench {

/// `matrices` of `shape`, as a file holds them.
struct OperationWeight {
  OperationWeight(const Options& options, Format format, Shape shape);

  [[nodiscard]] std::span<const std::byte> rows(std::int64_t first, std::int64_t count) const;
  [[nodiscard]] std::vector<float> decode(std::int64_t row) const;
  [[nodiscard]] std::vector<Weight> pack(Device device) const;

  Operation operation;
  Format format;
  Shape shape;
  std::int64_t matrices;
  std::vector<std::byte> blocks;
  int copies;
};

/// A batch of calls on `rows` tokens, indices or rows. Each call has indices of its own.
struct OperationCase {
  OperationCase(const Options& options, const OperationWeight& weight, DType dtype, std::int64_t rows);

  /// Of the last call's results.
  [[nodiscard]] double error(const std::function<std::vector<float>(std::int64_t)>& read_row) const;
  [[nodiscard]] Contender contender(Device device, std::span<const Weight> copies, Precision precision) const;

  const OperationWeight& weight;
  std::int64_t rows;
  std::int64_t slots;  ///< of each row
  Shape out;
  Activations x;
  int calls = 1;
  std::vector<std::int32_t> indices;
  std::map<std::int64_t, std::vector<double>> expected;  ///< some rows of results
  double bytes = 0;                                      ///< that the average call must move
  double operations = 0;

 private:
  /// Gives the bytes of weights that they name.
  double draw_indices(std::uint64_t seed);
  [[nodiscard]] std::vector<double> expected_row(std::int64_t row) const;
};

}  // namespace rudajit::bench
