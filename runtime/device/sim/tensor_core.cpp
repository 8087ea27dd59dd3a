#include "runtime/device/sim/tensor_core.hpp"

#include "common/numbers.hpp"
#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/warp.hpp"

namespace rudajit::sim {
namespace {

using Floats = float __attribute__((vector_size(16)));

bool is_integer(Operand type) { return type == Operand::s8 || type == Operand::u8; }

/// A table, since the library is built for CPUs that convert f16 in software.
const std::vector<float>& f16_values() {
  static const auto& values = *[] {
    auto* table = new std::vector<float>(1 << 16);
    for (u32 bits = 0; bits < table->size(); ++bits) (*table)[bits] = from_f16(bits);
    return table;
  }();
  return values;
}

/// Calls store(k, value). Integers become floats too, in which a sum of 32 of their products is exact.
template <class Store>
void widen(Operand type, const Line& line, const Store& store) {
  const auto each = [&](const auto& elements, const auto& convert) {
    for (std::size_t k = 0; k < elements.size(); ++k) store(k, static_cast<float>(convert(elements[k])));
  };
  const auto halves = bits_as<std::array<u16, 16>>(line);
  switch (type) {
    case Operand::f16:
      return each(halves, [values = f16_values().data()](u16 bits) { return values[bits]; });
    case Operand::bf16:
      return each(halves, [](u16 bits) { return from_bf16(bits); });
    case Operand::s8:
      return each(bits_as<std::array<i8, 32>>(line), std::identity{});
    case Operand::u8:
      return each(bits_as<std::array<u8, 32>>(line), std::identity{});
  }
}

void multiply_registers(Warp& warp, u32 lanes) {
  require_whole_warp(warp, lanes);
  Fragment a;
  Fragment sums;
  std::array<Line, 8> columns;
  for (int lane = 0; lane < warp_size; ++lane) {
    const Collective& operands = warp.lanes[lane].collective;
    a[lane] = operands.a;
    sums[lane] = operands.result;
    columns[lane / 4][lane % 4] = operands.b[0];
    columns[lane / 4][4 + (lane % 4)] = operands.b[1];
  }
  const auto [a_type, b_type, unused] = warp.lanes[0].collective.uniform;
  TensorCore(static_cast<Operand>(a_type), a).accumulate(static_cast<Operand>(b_type), columns, sums);
  for (int lane = 0; lane < warp_size; ++lane) warp.lanes[lane].collective.result = sums[lane];
}

Words mma(Thread& thread, Operand a_type, Operand b_type, Words a, Words b, Words sums) {
  return meet(thread, {.name = "mma",
                       .compute = multiply_registers,
                       .uniform = {static_cast<u64>(a_type), static_cast<u64>(b_type)},
                       .a = a,
                       .b = b,
                       .result = sums});
}

}  // namespace

TensorCore::TensorCore(Operand a_type, const Fragment& a) : rows_() {
  for (int row = 0; row < 16; ++row) {
    Line line;
    for (int word = 0; word < 8; ++word) line[word] = a[(row % 8 * 4) + (word % 4)][(word / 4 * 2) + (row / 8)];
    widen(a_type, line, [&](std::size_t k, float value) { rows_[row][k] = value; });
  }
}

void TensorCore::accumulate(Operand b_type, const std::array<Line, 8>& columns, Fragment& sums) const {
  std::array<std::array<float, 8>, 32> b;
  for (int column = 0; column < 8; ++column) {
    widen(b_type, columns[column], [&](std::size_t k, float value) { b[k][column] = value; });
  }
  const int depth = is_integer(b_type) ? 32 : 16;
  for (int row = 0; row < 16; ++row) {
    std::array<Floats, 2> products{};
    for (int k = 0; k < depth; ++k) {
      const auto [left, right] = bits_as<std::array<Floats, 2>>(b[k]);
      products[0] += rows_[row][k] * left;
      products[1] += rows_[row][k] * right;
    }
    for (int column = 0; column < 8; ++column) {
      Words& lane = sums[(row % 8 * 4) + (column / 2)];
      const int index = (row / 8 * 2) + (column % 2);
      const u32 sum = lane[index];
      const float product = products[column / 4][column % 4];
      lane[index] = is_integer(b_type) ? sum + static_cast<i32>(product) : bits_as<u32>(bits_as<float>(sum) + product);
    }
  }
}

Imports mma_calls() { return {RUDAJIT_SIM_CALL(mma)}; }

}  // namespace rudajit::sim
