// Writes a part of a long list of stops to the device's memory, one for each thread.
#pragma once

#include "cuda/delta_rule/layout.hpp"

namespace rudajit::cuda {

struct DeltaStops {
  using Arguments = DeltaStopsArguments;
  static constexpr int threads = Arguments::most;
  static constexpr int blocks_per_sm = 1;

  static RJ_FN void run(const Arguments& arguments) { arguments.to[threadIdx.x] = arguments.stops[threadIdx.x]; }
};

}  // namespace rudajit::cuda
