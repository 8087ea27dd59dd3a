// What to measure.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rudajit/format.hpp"
#include "rudajit/operations.hpp"
#include "tools/timing/race.hpp"

namespace rudajit::bench {

using rudajit::name_of;
using timing::Activations;
using timing::Batch;
using timing::Contender;
using timing::DeviceOperands;
using timing::Expected;
using timing::Figure;
using timing::Hardware;
using timing::Rig;
using timing::Shape;

enum class Operation : std::uint8_t { matmul, selected, selected_skewed, gather, dequantize, add, multiply };

inline constexpr std::array<std::string_view, 7> operation_names{"matmul",     "selected", "selected-skewed", "gather",
                                                                 "dequantize", "add",      "multiply"};

constexpr std::string_view name_of(Operation operation) { return operation_names[static_cast<int>(operation)]; }
constexpr bool selects(Operation operation) {
  return operation == Operation::selected || operation == Operation::selected_skewed;
}
constexpr bool multiplies_matrices(Operation operation) { return operation == Operation::matmul || selects(operation); }
constexpr bool is_elementwise(Operation operation) {
  return operation == Operation::add || operation == Operation::multiply;
}
constexpr bool takes_activations(Operation operation) {
  return multiplies_matrices(operation) || is_elementwise(operation);
}

struct Options {
  Operation operation = Operation::matmul;
  std::string device = "cpu";
  Rig rig;
  std::vector<Format> formats;
  std::vector<Shape> shapes;
  std::vector<std::int64_t> rows;  ///< ascending
  std::vector<Precision> precisions;
  std::vector<DType> dtypes;
  int experts = 128;
  int picked = 8;
  int threads = 1;
  int rounds = 5;
  bool peers = true;
  bool quantize = false;
  bool plans = false;
  std::string epilogue;
  std::uint64_t seed = 1;
  std::string json_path;

  /// The N of "cuda:N", once the device has opened.
  [[nodiscard]] int gpu_ordinal() const {
    return device == "cuda" ? 0 : std::stoi(device.substr(device.find(':') + 1));
  }
};

/// The options of each operation, or the exit status where there is nothing to run.
std::variant<std::vector<Options>, int> parse_options(int argc, char** argv);

}  // namespace rudajit::bench
