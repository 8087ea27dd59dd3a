// What to measure.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "rudajit/format.hpp"
#include "rudajit/operations.hpp"

namespace rudajit::bench {

/// Of a weight: n rows of k values.
struct Shape {
  std::int64_t n = 0;
  std::int64_t k = 0;
};

enum class Hardware : std::uint8_t { cpu, gpu, simulator };

struct Options {
  std::string device = "cpu";
  Hardware hardware = Hardware::cpu;
  int gpu_ordinal = 0;
  std::vector<Format> formats;
  std::vector<Shape> shapes;
  std::vector<std::int64_t> rows;  ///< ascending
  std::vector<Precision> precisions;
  std::vector<DType> dtypes;
  int threads = 1;
  int rounds = 5;
  std::int64_t footprint_bytes = 0;  ///< what the copies of a weight take together, so that no cache holds them
  bool peers = true;
  bool quantize = false;
  std::uint64_t seed = 1;
  std::string json_path;
};

/// The options, or the exit status where there is nothing to run.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace rudajit::bench
