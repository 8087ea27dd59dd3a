// Runs matrix_exp on matrices of any type and arrangement, and holds it to Taylor's series in extended precision.
#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

#include "rudajit/matrix_exp.hpp"

namespace rudajit::test {

using Complex = std::complex<double>;

/// Row-major, one after the other.
struct Matrices {
  int order;
  std::vector<Complex> entries;

  [[nodiscard]] std::int64_t size() const { return std::int64_t{order} * order; }
  [[nodiscard]] std::int64_t count() const { return std::ssize(entries) / size(); }
  [[nodiscard]] std::span<Complex> operator[](std::int64_t index) {
    return std::span(entries).subspan(index * size(), size());
  }
  [[nodiscard]] Matrices only(std::int64_t index) const {
    return {order, {entries.begin() + index * size(), entries.begin() + (index + 1) * size()}};
  }
};

enum class Arrangement : int {
  dense,
  shifted,     ///< dense, one element past an aligned address; on a CPU, one byte
  spaced,      ///< gaps between the matrices, which come in reverse
  padded,      ///< gaps between the rows too
  transposed,  ///< and gaps between the elements
};
inline constexpr int arrangements = 5;

struct ExpCall {
  DType dtype = DType::float32;
  bool planar = false;
  Arrangement in = Arrangement::dense;
  Arrangement out = Arrangement::dense;
  bool in_place = false;
  std::optional<DType> compute{};
};

/// Gaussian, with spectral radii from 1e-9 to 6, so that some take each degree, and some are squared.
Matrices random_matrices(const ExpCall& call, int order, int count);

/// Also checks that nothing is written between or around the results.
Matrices run_matrix_exp(Device device, const ExpCall& call, const Matrices& a);

/// Rounds the matrices to the call's type, and checks the documented bound on each.
void check_matrix_exp(Device device, const ExpCall& call, const Matrices& a);

}  // namespace rudajit::test
