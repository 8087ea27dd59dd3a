// Runs one operation on a weight with seeded inputs, checks the result and times the call.
#pragma once

#include <cstdint>
#include <string_view>

#include "rudajit/operations.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::cli {

struct Trial {
  std::string_view operation;
  double error = 0;       ///< relative L2
  double seconds = 0;     ///< of one warm call
  double bytes = 0;       ///< of the weight that it reads, as the file has them; for add and multiply, of x and out
  double operations = 0;  ///< of arithmetic
};

// In each, `weight` was packed from `blocks`, which has all its rows as one matrix.

/// matmul; or for a stack of experts, matmul_selected, in which each row picks a quarter of them, up to 8. The error is
/// against f64.
Trial try_matmul(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, Precision precision,
                 DType dtype);

/// The error of these is against values that were rounded once to the type, and so is 0.
Trial try_gather(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, DType dtype);
Trial try_elementwise(const Weight& weight, const support::BlockMatrix& blocks, std::int64_t rows, DType dtype,
                      bool multiplies);

}  // namespace rudajit::cli
