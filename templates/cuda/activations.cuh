// Reads activations of any type and stride as a kernel's operands.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/values.cuh"

namespace rudajit::cuda {

/// The one row of x that a pick reads.
RJ_FN Activations activations_of(const MatmulOperands& operands, const Selection& selection, Place place) {
  const Matrix of_token = Stack{operands.x, selection.x_stride}[place.token];
  const int input = selection.inputs == 1 ? 0 : place.slot % selection.inputs;
  return {Stack{of_token, of_token.row_stride}[input], 1, operands.weight.width};
}

/// Calls `body(read, unroll)`, where `read(row, column)` gives Words<Count> of operands, or zeros past x's edges.
/// The choice of reader is made once, out here, so that the loop in `body` can have several loads in flight.
template <class Operand, int Count, class Body>
RJ_FN void with_activations(const Activations& activations, const Body& body) {
  constexpr int values = Count * vector_values<Operand> / 4;
  const Matrix& x = activations.x;

  const auto convert = [](const auto& value_at) { return Values<Operand, values>::of(value_at).words; };
  const auto inside = [&](int row, int column) { return row < activations.rows && column < activations.width; };

  if (activations.has_vectors(Operand::element, values)) {
    body(
        [&](int row, int column) {
          const auto* from = static_cast<const typename Operand::Storage*>(x.data) + row * x.row_stride + column;
          return inside(row, column) ? *reinterpret_cast<const Words<Count>*>(from) : Words<Count>{};
        },
        Constant<4>{});
    return;
  }
  if constexpr (same_type<Operand, types::bfloat16>) {
    if (activations.has_vectors(Element::float32, values)) {
      body(
          [&](int row, int column) {
            const float* from = static_cast<const float*>(x.data) + row * x.row_stride + column;
            const auto floats = inside(row, column) ? *reinterpret_cast<const Floats<values>*>(from) : Floats<values>{};
            return convert([&](int i) { return floats.value[i]; });
          },
          Constant<2>{});
      return;
    }
  }
  body(
      [&](int row, int column) {
        return convert([&](int i) { return inside(row, column + i) ? x.load(row, column + i) : 0.0F; });
      },
      Constant<1>{});
}

}  // namespace rudajit::cuda
