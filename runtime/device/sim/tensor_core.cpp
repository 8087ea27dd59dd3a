#include "runtime/device/sim/tensor_core.hpp"

#include <cmath>

#include "cuda/words.hpp"
#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/warp.hpp"

namespace rudajit::sim {
namespace {

/// A table, since the library is built for CPUs that convert f16 in software.
const float* f16_values() {
  static const float* const values = [] {
    static std::array<float, 1 << 16> table;
    for (u32 bits = 0; bits < table.size(); ++bits) table[bits] = from_f16(bits);
    return table.data();
  }();
  return values;
}

void multiply_registers(Warp& warp, u32 lanes) {
  require_whole_warp(warp, lanes);
  std::array<Words, warp_size> a;
  std::array<Floats, warp_size> sums;
  std::array<Line, 8> columns;
  for (int lane = 0; lane < warp_size; ++lane) {
    const Collective& operands = warp.lanes[lane].collective;
    a[lane] = operands.a;
    sums[lane] = bits_as<Floats>(operands.result);
    columns[lane / 4][lane % 4] = operands.b[0];
    columns[lane / 4][4 + (lane % 4)] = operands.b[1];
  }
  TensorCore(static_cast<Element>(warp.lanes[0].collective.uniform[0]), a).accumulate(columns, sums);
  for (int lane = 0; lane < warp_size; ++lane) warp.lanes[lane].collective.result = bits_as<Words>(sums[lane]);
}

/// Kernels use TF32 for the accuracy of f32, so its sums are cut towards zero, as the hardware's are.
void multiply_tf32(Warp& warp, u32 lanes) {
  require_whole_warp(warp, lanes);
  const auto value = [](u32 bits) { return double{bits_as<float>(bits & cuda::tf32_bits)}; };
  for (Thread& lane : warp.lanes) {
    for (int i = 0; i < 4; ++i) {
      const int row = lane.lane() / 4;
      const int column = (lane.lane() % 4 * 2) + (i % 2);
      double sum = bits_as<float>(u32{lane.collective.result[i]});
      for (int k = 0; k < 8; ++k) {
        sum += value(warp.lanes[(4 * row) + (k % 4)].collective.a[(k / 4 * 2) + (i / 2)]) *
               value(warp.lanes[(4 * column) + (k % 4)].collective.b[k / 4]);
      }
      const auto nearest = static_cast<float>(sum);
      lane.collective.result[i] = bits_as<u32>(nearest) - (std::abs(nearest) > std::abs(sum) ? 1 : 0);
    }
  }
}

Floats mma(Thread& thread, Element type, Words a, Words b, Floats sums) {
  return bits_as<Floats>(meet(thread, {.name = "mma",
                                       .compute = type == Element::float32 ? multiply_tf32 : multiply_registers,
                                       .uniform = {static_cast<int>(type)},
                                       .a = a,
                                       .b = b,
                                       .result = bits_as<Words>(sums)}));
}

}  // namespace

inline float TensorCore::widen(const Line& line, int k) const {
  const u32 bits = (line[k / 2] >> (k % 2 * 16)) & 0xffff;
  return f16_values_ == nullptr ? from_bf16(bits) : f16_values_[bits];
}

TensorCore::TensorCore(Element type, const std::array<Words, warp_size>& a)
    : f16_values_(type == Element::float16 ? f16_values() : nullptr) {
  for (int row = 0; row < 16; ++row) {
    Line line;
    for (int word = 0; word < 8; ++word) line[word] = a[(row % 8 * 4) + (word % 4)][(word / 4 * 2) + (row / 8)];
    for (int k = 0; k < 16; ++k) rows_[row][k] = widen(line, k);
  }
}

void TensorCore::accumulate(const std::array<Line, 8>& columns, std::array<Floats, warp_size>& sums) const {
  std::array<Floats, 16> left;
  std::array<Floats, 16> right;
  for (int k = 0; k < 16; ++k) {
    const auto at = [&](int column) { return widen(columns[column], k); };
    left[k] = Floats{at(0), at(1), at(2), at(3)};
    right[k] = Floats{at(4), at(5), at(6), at(7)};
  }
  for (std::size_t g = 0; g < 8; ++g) {
    Floats upper_left{};
    Floats upper_right{};
    Floats lower_left{};
    Floats lower_right{};
    for (int k = 0; k < 16; ++k) {
      upper_left += rows_[g][k] * left[k];
      upper_right += rows_[g][k] * right[k];
      lower_left += rows_[g + 8][k] * left[k];
      lower_right += rows_[g + 8][k] * right[k];
    }
    sums[4 * g] += __builtin_shufflevector(upper_left, lower_left, 0, 1, 4, 5);
    sums[(4 * g) + 1] += __builtin_shufflevector(upper_left, lower_left, 2, 3, 6, 7);
    sums[(4 * g) + 2] += __builtin_shufflevector(upper_right, lower_right, 0, 1, 4, 5);
    sums[(4 * g) + 3] += __builtin_shufflevector(upper_right, lower_right, 2, 3, 6, 7);
  }
}

Imports mma_calls() { return {RUDAJIT_SIM_CALL(mma)}; }

}  // namespace rudajit::sim
