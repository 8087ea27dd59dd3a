// One matmul_selected on seeded data, run on a device and set against sums in f64.
#pragma once

#include <string>
#include <vector>

#include "support/matmul_case.hpp"

namespace rudajit::test {

/// Indices of [rows, columns] on a device. Strided ones are transposed, with a bad index between every two.
class PlacedIndices {
 public:
  PlacedIndices(Device device, const std::vector<std::int64_t>& values, std::int64_t rows, DType dtype = DType::int64,
                bool strided = false);
  [[nodiscard]] const TensorView& view() const { return view_; }

 private:
  Buffer memory_;
  TensorView view_;
};

/// A matrix as [outer, rows / outer, columns]. Where `swapped`, the outer axis is the one that changes from row to row.
TensorView split_rows(const TensorView& matrix, std::int64_t outer, bool swapped = false);

std::vector<float> decoded(std::span<const std::byte> blocks, Format format, bool big_endian = false);

struct SelectedCase {
  Format format;
  std::int64_t experts = 4;
  std::int64_t n = 40;
  std::int64_t k = 256;
  std::int64_t tokens = 1;
  std::int64_t slots = 2;
  std::int64_t inputs = 1;
  DType dtype = DType::bfloat16;
  Precision precision = Precision::exact;
  bool big_endian = false;
  Placement x = Placement::contiguous;
  Placement out = Placement::contiguous;
  bool slot_major = false;  ///< x, out and indices
  DType index_type = DType::int32;
  std::vector<std::int64_t> indices{};  ///< seeded where empty
  std::function<void(std::span<float>)> shape_x{};

  [[nodiscard]] std::string describe() const;
};

/// The call's tensors. The row of a bad index is expected to be NaN.
class SelectedRun {
 public:
  SelectedRun(Device device, const SelectedCase& call, std::uint64_t seed = 1);

  void operator()(const SelectedOptions& options = {}) const;
  /// In the order of `expected`.
  [[nodiscard]] std::vector<float> read() const;
  /// Checks the error bound, and that the rows expected to be NaN are.
  void check() const;

  std::vector<double> expected;  ///< [T, S, N]

 private:
  Device device_;
  SelectedCase call_;
  std::vector<std::byte> blocks_;
  std::vector<float> values_;
  Weight weight_;
  PlacedMatrix x_;
  PlacedMatrix out_;
  PlacedIndices indices_;
};

void check_selected(Device device, const SelectedCase& call);

}  // namespace rudajit::test
