// The GGUF operations on one kind of device, after their arguments have been checked.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "common/matrix.hpp"
#include "rudajit/operations.hpp"
#include "runtime/device/backend.hpp"

namespace rudajit {

/// A weight as `count` matrices of `rows` by `width`, none of them 0.
struct WeightExtent {
  Format format;
  i64 count;
  i64 rows;
  i64 width;

  /// Throws ArgumentError for a shape that the format cannot have, or that passes a limit. Sizes may then be 0.
  static WeightExtent of(Format format, std::span<const std::int64_t> shape);

  [[nodiscard]] bool empty() const { return count == 0 || rows == 0 || width == 0; }
  [[nodiscard]] i64 file_row_bytes() const { return width / format.block_values() * format.block_bytes(); }
};

struct PackedWeight {
  WeightExtent extent;
  std::vector<std::int64_t> shape;
  Device device;
  std::size_t matrix_bytes = 0;
  Buffer memory{};

  [[nodiscard]] u8* matrix(i64 index) const { return reinterpret_cast<u8*>(memory.get()) + index * matrix_bytes; }
};

/// x of [rows, width] by a weight of one matrix. `rows` is from 1 to max_matmul_rows.
struct MatmulCall {
  const PackedWeight& weight;
  i64 rows;
  Matrix x;
  Matrix out;
  Matrix bias;  ///< one row; null data for none
  Precision precision;
  Stream stream;
  const PlanChoices* choices = nullptr;  ///< one of matmul_choices(), or null for the default
};

/// All that decides a matmul's plan.
struct MatmulProblem {
  WeightExtent extent;
  i64 rows;
  DType dtype;
  Precision precision;
  Target target;
};

/// Longer inputs take several calls, so that scratch stays bounded and a row's number fits an int.
inline constexpr i64 max_matmul_rows = 8192;

class GgufKernels {
 public:
  GgufKernels() = default;
  GgufKernels(const GgufKernels&) = delete;
  GgufKernels& operator=(const GgufKernels&) = delete;
  virtual ~GgufKernels() = default;

  [[nodiscard]] virtual std::span<const KernelTemplate* const> templates() const = 0;

  /// What one packed matrix takes.
  [[nodiscard]] virtual std::size_t matrix_bytes(const WeightExtent& extent, const Target& target) const = 0;
  /// Fills weight.memory from all the matrices in `blocks`, which is host memory. Finished on return.
  virtual void pack(std::span<const std::byte> blocks, bool big_endian, const PackedWeight& weight) const = 0;
  virtual void dequantize(const PackedWeight& weight, i64 matrix, const Matrix& out, Stream stream) const = 0;
  virtual void matmul(const MatmulCall& call) const = 0;

  // What the three above can launch, from the same plans.
  virtual void add_pack_variants(const WeightExtent& extent, bool big_endian, const Target& target,
                                 std::vector<Variant>& variants) const = 0;
  virtual void add_dequantize_variants(const WeightExtent& extent, DType dtype, const Target& target,
                                       std::vector<Variant>& variants) const = 0;
  virtual void add_matmul_variants(const WeightExtent& extent, DType dtype, Precision precision, const Target& target,
                                   std::vector<Variant>& variants) const = 0;

  /// What each place of PlanChoices means. Tuning results are stored under these names.
  [[nodiscard]] virtual std::span<const std::string_view> choice_names() const = 0;
  /// The plans worth trying beside the default. `rows` is a power of two, and each also serves down to half of it.
  [[nodiscard]] virtual std::vector<PlanChoices> matmul_choices(const MatmulProblem& problem) const = 0;
  /// What a call with one of those can launch, for any of the row counts that it serves.
  virtual void add_chosen_variants(const MatmulProblem& problem, const PlanChoices& choices,
                                   std::vector<Variant>& variants) const = 0;
};

const GgufKernels& host_gguf_kernels();
const GgufKernels& cuda_gguf_kernels();

inline const GgufKernels& gguf_kernels(const Target& target) {
  return target.is_cuda() ? cuda_gguf_kernels() : host_gguf_kernels();
}

}  // namespace rudajit
