// The types and precisions in which a call can take its activations.
#pragma once

#include <array>

#include "rudajit/operations.hpp"

namespace rudajit {

inline constexpr std::array activation_types{DType::float32, DType::float16, DType::bfloat16};
inline constexpr std::array all_precisions{Precision::exact, Precision::fast};

}  // namespace rudajit
