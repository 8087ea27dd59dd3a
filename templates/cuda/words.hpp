// Registers that move in one access.
#pragma once

#include "common/base.hpp"

namespace rudajit::cuda {

inline constexpr int warp_size = 32;

/// The sign, the exponent and ten bits of a float's fraction.
inline constexpr u32 tf32_bits = 0xffffe000U;

template <int Count>
struct alignas(4 * Count) Words {
  u32 word[Count];
};

}  // namespace rudajit::cuda
