// The GGUF operations on one kind of device, after their arguments have been checked.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "common/stack.hpp"
#include "rudajit/operations.hpp"
#include "runtime/device/backend.hpp"

namespace rudajit {

/// In every packed layout, the rows from a multiple of `slice_rows` on are a packed matrix too, and so are one row's
/// values from a multiple of `slice_columns` on. It starts where the part before it would end.
inline constexpr i64 slice_rows = 16;
inline constexpr i64 slice_columns = 256;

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
  [[nodiscard]] i64 file_bytes() const { return count * rows * file_row_bytes(); }
  /// File blocks go to and from a GPU this many rows at a time, so that it never holds a tensor twice.
  [[nodiscard]] i64 staging_rows() const {
    return lesser(rows, round_up(divide_up(i64{32} << 20, file_row_bytes()), slice_rows));
  }
};

struct PackedWeight {
  WeightExtent extent;
  std::vector<std::int64_t> shape;
  Device device;
  std::size_t matrix_bytes = 0;
  i64 whole_rows = 0;  ///< of a matrix as it was packed, even in a slice: the layout may depend on them
  /// A slice shares another weight's, so what lies past its last row need not be zeros.
  Buffer memory{};
  bool big_endian = false;  ///< of the blocks that it came from
  /// A weight of one row is also kept in f32, to be a bias, added or multiplied by.
  Buffer values{};

  [[nodiscard]] u8* matrix(i64 index) const { return reinterpret_cast<u8*>(memory.get()) + index * matrix_bytes; }
};

/// The comptime part of an epilogue.
struct EpilogueKind {
  int expression = 0;  ///< a value of epilogue_parameter(); 0 for none
  int operands = 0;
};

/// Each result is the expression of the sum plus the bias. An operand may be `out` itself, so no place of `out` is
/// written before its result.
struct Epilogue {
  EpilogueKind kind{};
  EpilogueOperands operands{};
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
  const Epilogue* epilogue = nullptr;    ///< null for none; its stacks have one matrix
};

/// Row s of out[t] is row s % inputs of x[t], by the matrix that indices.at(t, s) names.
/// `tokens * slots` is from 1 to max_selected_rows.
struct SelectedCall {
  const PackedWeight& weight;
  int tokens;
  int slots;
  int inputs;  ///< from 1 to `slots`
  Stack x;
  Indices indices;
  Stack out;
  Precision precision;
  Status status;
  Stream stream;
  const Epilogue* epilogue = nullptr;
};

/// Row r of out[m] is the row of a weight of one matrix that indices.at(m, r) names.
struct GatherCall {
  const PackedWeight& weight;
  i64 matrices;
  i64 rows;
  Indices indices;
  Stack out;
  Status status;
  Stream stream;
};

/// Each row of x, plus or times weight.values. `out` has x's type, and may be x itself.
struct ElementwiseCall {
  const PackedWeight& weight;
  bool multiplies;
  i64 matrices;
  i64 rows;
  Stack x;
  Stack out;
  Stream stream;
};

/// All that decides a matmul's plan.
struct MatmulProblem {
  WeightExtent extent;
  i64 rows;
  DType dtype;
  Precision precision;
  Target target;
  EpilogueKind epilogue{};
};

/// Longer inputs take several calls, so that scratch stays bounded and a row's number fits an int.
inline constexpr i64 max_matmul_rows = 8192;
inline constexpr i64 max_selected_rows = 32768;
/// The most values of one gather or elementwise call.
inline constexpr i64 max_call_values = i64{1} << 30;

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
  /// The way back, for all the matrices. `blocks` is the device's memory, at any alignment.
  virtual void unpack(const PackedWeight& weight, std::byte* blocks, Stream stream) const = 0;
  virtual void dequantize(const PackedWeight& weight, i64 matrix, const Matrix& out, Stream stream) const = 0;
  virtual void matmul(const MatmulCall& call) const = 0;
  /// In these two, a bad index sets the status, and its row of `out` is NaN.
  virtual void matmul_selected(const SelectedCall& call) const = 0;
  virtual void gather(const GatherCall& call) const = 0;
  virtual void elementwise(const ElementwiseCall& call) const = 0;

  // What those can launch, from the same plans.
  virtual void add_pack_variants(const WeightExtent& extent, bool big_endian, const Target& target,
                                 std::vector<Variant>& variants) const = 0;
  virtual void add_unpack_variants(const WeightExtent& extent, bool big_endian, const Target& target,
                                   std::vector<Variant>& variants) const = 0;
  virtual void add_dequantize_variants(const WeightExtent& extent, DType dtype, const Target& target,
                                       std::vector<Variant>& variants) const = 0;
  virtual void add_matmul_variants(const WeightExtent& extent, DType dtype, Precision precision, const Target& target,
                                   std::vector<Variant>& variants) const = 0;
  virtual void add_selected_variants(const WeightExtent& extent, DType dtype, Precision precision, const Target& target,
                                     std::vector<Variant>& variants) const = 0;
  virtual void add_gather_variants(const WeightExtent& extent, DType dtype, const Target& target,
                                   std::vector<Variant>& variants) const = 0;
  virtual void add_elementwise_variants(DType dtype, const Target& target, std::vector<Variant>& variants) const = 0;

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
