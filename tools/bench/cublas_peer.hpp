// cuBLAS on bf16 weights: what a GPU does with a model that is not quantized.
#pragma once

#include <cstdint>
#include <map>

#include "rudajit/device.hpp"
#include "tools/bench/options.hpp"
#include "tools/bench/result.hpp"

namespace rudajit::bench {

/// From this many rows on, cuBLAS is bound by arithmetic.
inline constexpr std::int64_t arithmetic_bound_rows = 512;

/// By row count: those of the options, and arithmetic_bound_rows. The device's context must be current.
std::map<std::int64_t, Figure> measure_cublas(const Device& device, const Options& options, Shape shape);

}  // namespace rudajit::bench
