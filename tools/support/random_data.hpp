// Seeded inputs for the CLI, the benchmarks and the tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rudajit/format.hpp"

namespace rudajit::support {

/// Blocks that hold `values` weights, as a file would. Every field of a block is random, yet its weights are finite,
/// centred and about 0.04 in size, as a model's are.
std::vector<std::byte> random_blocks(Format format, std::int64_t values, std::uint64_t seed, bool big_endian = false);

/// Blocks that hold `values` weights, copied in short runs from random places in `pool`.
std::vector<std::byte> draw_blocks(std::span<const std::byte> pool, Format format, std::int64_t values,
                                   std::uint64_t seed);

/// Values of mean 0 and variance 1.
std::vector<float> gaussian(std::int64_t count, std::uint64_t seed);

/// Up to `count` distinct indices below `limit`, ascending. Two or more include the first and the last.
std::vector<std::int64_t> sample_indices(std::int64_t count, std::int64_t limit, std::uint64_t seed);

}  // namespace rudajit::support
