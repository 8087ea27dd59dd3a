// What to measure.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "rudajit/format.hpp"
#include "rudajit/operations.hpp"
#include "tools/timing/race.hpp"

namespace rudajit::bench {

using timing::Activations;
using timing::Batch;
using timing::Contender;
using timing::DeviceOperands;
using timing::Expected;
using timing::Figure;
using timing::Hardware;
using timing::Rig;
using timing::Shape;

struct Options {
  std::string device = "cpu";
  Rig rig;
  std::vector<Format> formats;
  std::vector<Shape> shapes;
  std::vector<std::int64_t> rows;  ///< ascending
  std::vector<Precision> precisions;
  std::vector<DType> dtypes;
  int threads = 1;
  int rounds = 5;
  bool peers = true;
  bool quantize = false;
  bool plans = false;
  std::uint64_t seed = 1;
  std::string json_path;

  /// The N of "cuda:N", once the device has opened.
  [[nodiscard]] int gpu_ordinal() const {
    return device == "cuda" ? 0 : std::stoi(device.substr(device.find(':') + 1));
  }
};

/// The options, or the exit status where there is nothing to run.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace rudajit::bench
