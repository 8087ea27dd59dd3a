// Reads activations of any type and stride as a kernel's operands.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/ptx.cuh"

namespace rudajit::cuda {

/// Calls `body(read, unroll)`, where `read(row, column)` gives Words<Count> of operands, or zeros past x's edges.
/// The choice of reader is made once, out here, so that the loop in `body` can have several loads in flight.
template <class Operand, int Count, class Body>
RJ_FN void with_activations(const MatmulOperands& operands, const Body& body) {
  constexpr bool halves = !same_type<Operand, types::float32>;
  constexpr int values = halves ? 2 * Count : Count;
  const Matrix& x = operands.x;
  const int width = operands.weight.width;

  const auto convert = [](const auto& value_at) {
    Words<Count> words;
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) {
      if constexpr (halves) {
        words.word[i] = ptx::make_pair<Operand>(value_at(2 * i), value_at(2 * i + 1));
      } else {
        words.word[i] = bits_as<u32>(value_at(i));
      }
    }
    return words;
  };
  const auto inside = [&](int row, int column) { return row < operands.rows && column < width; };
  const auto vectors_of = [&](Element element) { return operands.x_has_vectors(element, values); };

  if (vectors_of(Operand::element)) {
    body(
        [&](int row, int column) {
          const auto* from = static_cast<const typename Operand::Storage*>(x.data) + row * x.row_stride + column;
          return inside(row, column) ? *reinterpret_cast<const Words<Count>*>(from) : Words<Count>{};
        },
        Constant<4>{});
    return;
  }
  if constexpr (same_type<Operand, types::bfloat16>) {
    if (vectors_of(Element::float32)) {
      struct alignas(lesser(4 * values, 16)) Floats {
        float value[values];
      };
      body(
          [&](int row, int column) {
            const float* from = static_cast<const float*>(x.data) + row * x.row_stride + column;
            const Floats floats = inside(row, column) ? *reinterpret_cast<const Floats*>(from) : Floats{};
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
