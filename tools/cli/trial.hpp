// Multiplies seeded activations by one weight, checks the result and times the call.
#pragma once

#include <cstdint>

#include "rudajit/operations.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::cli {

struct Trial {
  double error = 0;    ///< relative L2, against f64
  double seconds = 0;  ///< of one warm call
};

/// `weight` was packed from `blocks`.
Trial try_matmul(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, Precision precision,
                 DType dtype);

}  // namespace rudajit::cli
