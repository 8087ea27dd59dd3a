// What the tools make of repeated measurements.
#pragma once

#include <algorithm>
#include <vector>

namespace rudajit::support {

/// Of one value or more.
inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

inline double quartile_spread(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() - 1 - values.size() / 4] - values[values.size() / 4];
}

}  // namespace rudajit::support
