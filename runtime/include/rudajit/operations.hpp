// The operations. Each runs on its weight's device, where all its tensors must live.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <variant>

#include "rudajit/device.hpp"
#include "rudajit/tensor.hpp"
#include "rudajit/weight.hpp"

namespace RUDAJIT_API rudajit {

enum class Precision : std::uint8_t {
  exact,  ///< activations as given, f32 sums
  fast,   ///< activations may be rounded to 8 bits per block
};

std::string_view name_of(Precision precision);
Precision precision_named(std::string_view name);

/// The bound on a matmul's relative L2 error against float64, for results of this type.
double error_bound(Precision precision, DType dtype);

/// Tile, stage and split choices, whose meaning depends on the kind of device.
using PlanChoices = std::array<int, 12>;

struct MatmulOptions {
  Precision precision = Precision::exact;
  /// N values, added to each row of the result.
  std::variant<std::monostate, TensorView, Weight> bias{};
  /// A C++ expression that gives each result, such as "silu(y) * a[0]". y is the sum plus the bias, and a[i] the
  /// matching element of operands[i], all as float. It is compiled into the kernel: never take it from a stranger.
  std::string_view epilogue{};
  /// Up to 4, which broadcast to out's shape. One may be out itself.
  std::span<const TensorView> operands{};
  Stream stream{};
  /// For tuning: one of matmul_plans(), in place of the tuned or default plan.
  const PlanChoices* plan = nullptr;
};

/// x of [..., K] by w of [N, K] gives out of [..., N], which has x's type.
void matmul(const TensorView& x, const Weight& w, const TensorView& out, const MatmulOptions& options = {});

struct SelectedOptions {
  Precision precision = Precision::exact;
  /// As for matmul.
  std::string_view epilogue{};
  std::span<const TensorView> operands{};
  /// An index out of range makes its row of out NaN. The call then throws IndexError; on a GPU, Device::synchronize
  /// does. If this names a word in the device's memory, that is set to 1 instead. It is never cleared.
  std::int32_t* status = nullptr;
  Stream stream{};
};

/// x of [T, I, K], w of [E, N, K] and int32 or int64 indices of [T, S] give out of [T, S, N], which has x's type:
/// out[t, s] is x[t, s % I] by w[indices[t, s]].
void matmul_selected(const TensorView& x, const Weight& w, const TensorView& indices, const TensorView& out,
                     const SelectedOptions& options = {});

struct GatherOptions {
  /// As for matmul_selected.
  std::int32_t* status = nullptr;
  Stream stream{};
};

/// Writes the rows of w of [N, K] that int32 or int64 indices of [...] name to out of [..., K].
void gather(const Weight& w, const TensorView& indices, const TensorView& out, const GatherOptions& options = {});

/// x of [..., K] and a weight of one row of K values give out of x's shape and type. It may be x itself.
void add(const TensorView& x, const Weight& w, const TensorView& out, Stream stream = {});
void multiply(const TensorView& x, const Weight& w, const TensorView& out, Stream stream = {});

/// Writes w's values to out, which has w's shape.
void dequantize(const Weight& w, const TensorView& out, Stream stream = {});

}  // namespace RUDAJIT_API rudajit
