// One matmul on seeded data, run on a device and set against the f64 reference.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rudajit/operations.hpp"

namespace rudajit::test {

inline constexpr std::array all_dtypes{DType::float32, DType::float16, DType::bfloat16};
inline constexpr std::array all_precisions{Precision::exact, Precision::fast};

/// What a tensor of this type would hold.
std::vector<float> rounded(std::span<const float> values, DType dtype);

/// How a matrix lies in its buffer. All that is not the matrix is NaN.
enum class Placement : std::uint8_t { contiguous, padded, unaligned, transposed, reversed };

/// A matrix on a device, which notices writes to the rest of its buffer.
class PlacedMatrix {
 public:
  /// No values: all NaN.
  PlacedMatrix(Device device, DType dtype, std::int64_t rows, std::int64_t columns, Placement placement,
               std::span<const float> values = {});

  [[nodiscard]] const TensorView& view() const { return view_; }
  /// Row-major. Fails the test if anything around the matrix has changed.
  [[nodiscard]] std::vector<float> read() const;

 private:
  [[nodiscard]] std::int64_t index_of(std::int64_t element) const;

  Device device_;
  TensorView view_;
  std::int64_t first_ = 0;
  std::int64_t size_ = 0;
  Buffer memory_;
};

enum class Bias : std::uint8_t { none, tensor, weight };

struct MatmulCase {
  Format format;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t rows = 1;
  DType dtype = DType::float32;
  Precision precision = Precision::exact;
  bool big_endian = false;
  Bias bias = Bias::none;
  Placement x = Placement::contiguous;
  Placement out = Placement::contiguous;
  const PlanChoices* plan = nullptr;
  /// Changes the Gaussian activations before they are used.
  std::function<void(std::span<float>)> shape_x{};

  [[nodiscard]] std::string describe() const;
};

struct MatmulOutcome {
  std::vector<float> got;
  std::vector<double> expected;
};

MatmulOutcome run_matmul(Device device, const MatmulCase& call, std::uint64_t seed = 1);

/// Checks the error bound, over several seeds where one call has too few outputs.
void check_matmul(Device device, const MatmulCase& call);

/// Whether a test runs its whole product of parameters: on a real GPU, and in a full run.
bool covers_everything(Device device);

/// Then all formats; otherwise one of each family, with and without minima.
std::vector<Format> formats_to_cover(Device device);

}  // namespace rudajit::test
