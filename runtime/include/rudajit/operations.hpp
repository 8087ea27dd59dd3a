// The operations. Each runs on its weight's device, where all its tensors must live.
#pragma once

#include <array>
#include <cstdint>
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
  Stream stream{};
  /// For tuning: one of matmul_plans(), in place of the tuned or default plan.
  const PlanChoices* plan = nullptr;
};

/// x of [..., K] by w of [N, K] gives out of [..., N], which has x's type.
void matmul(const TensorView& x, const Weight& w, const TensorView& out, const MatmulOptions& options = {});

/// Writes w's values to out, which has w's shape.
void dequantize(const Weight& w, const TensorView& out, Stream stream = {});

}  // namespace RUDAJIT_API rudajit
