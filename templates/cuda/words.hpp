// Registers that move in one access.
#pragma once

#include "common/base.hpp"

namespace rudajit::cuda {

inline constexpr int warp_size = 32;

template <int Count>
struct alignas(4 * Count) Words {
  u32 word[Count];
};

}  // namespace rudajit::cuda
