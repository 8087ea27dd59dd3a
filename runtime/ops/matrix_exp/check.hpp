// Checks the arguments of matrix_exp. Errors name the argument, what came and what fits.
#pragma once

#include <optional>
#include <span>

#include "runtime/ops/matrix_exp/plan.hpp"

namespace rudajit::expm {

inline constexpr std::array accepted_types{DType::float32,   DType::float16,   DType::bfloat16,  DType::float64,
                                           DType::complex32, DType::complex64, DType::complex128};

/// One view, or a real and an imaginary one.
using Planes = std::span<const TensorView* const>;

/// For matrices of one of accepted_types, which is real if they are `planar`.
Problem problem_of(std::span<const std::int64_t> shape, DType dtype, bool planar, std::optional<DType> compute);

Problem check_call(Device device, Planes in, Planes out, std::optional<DType> compute);

}  // namespace rudajit::expm
