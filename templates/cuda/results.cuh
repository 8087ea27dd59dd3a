// From a matmul's sums to its results: the bias, the epilogue, and the rows of a bad index.
#pragma once

#include "common/epilogue.hpp"
#include "cuda/arguments.hpp"
#include "cuda/values.cuh"

namespace rudajit::cuda {

/// All that one result takes beside its sum. A kernel asks for it early, to have it by the time that the sum is known.
template <class Epilogue, int Operands>
struct ResultInputs {
  float bias;
  OperandValues<Operands> a;

  static RJ_FN ResultInputs load(const MatmulOperands& operands, Place place, int column) {
    ResultInputs inputs{operands.bias_at(column), {}};
    RJ_UNROLL
    for (int i = 0; i < Operands; ++i)
      inputs.a.value[i] = operands.epilogue.stacks[i][place.token].load(place.slot, column);
    return inputs;
  }

  [[nodiscard]] RJ_FN float finish(float sum) const { return Epilogue::template of<float>(sum + bias, a); }
};

/// The threads that share a pick with a bad index call this, each with its own first column.
RJ_FN void report_bad_pick(const MatmulOperands& operands, const Selection& selection, Place place, int column,
                           int threads) {
  if (column == 0) selection.status.set();
  RJ_LOOP
  for (; column < operands.weight.rows; column += threads)
    operands.out[place.token].store(place.slot, column, not_a_number());
}

/// A lane's results of one tile in matmul_tiles: two neighbouring columns of Rows / 4 rows.
template <class Result, int Rows, class Epilogue, int Operands, bool Selected>
struct TileResults {
  using Inputs = ResultInputs<Epilogue, Operands>;
  using Pair = Values<Result, 2>;
  /// The rows whose loads are in flight together. No load may pass a store, since an operand may be `out`.
  static constexpr int batch = lesser(Rows / 4, Operands + Selected <= 2 ? 16 : 8);

  const MatmulOperands& operands;
  const u32* places;  ///< where Selected, from that of the lane's first row on
  int first_row;      ///< otherwise
  int rows;           ///< from there to the last
  int column;
  bool both = column + 1 < operands.weight.rows;

  /// Of the lane's i-th row, as patch_sums.cuh has them.
  static RJ_FN constexpr int row_of(int i) { return i / 2 * 8 + i % 2; }
  static RJ_FN constexpr int sum_of(int i, int side) { return i / 2 * 4 + i % 2 + 2 * side; }

  [[nodiscard]] RJ_FN bool has_pairs(const Stack& stack) const {
    return both && has_vectors(stack, Result::element, 2);
  }

  template <int First, class Body>
  RJ_FN void for_batch(const Body& body) const {
    RJ_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (row_of(First + i) < rows) body(i);
    }
  }

  template <int First, int Operand>
  RJ_FN void load_operand(const Place (&at)[batch], Inputs (&inputs)[batch][2]) const {
    const Stack& stack = operands.epilogue.stacks[Operand];
    if (has_pairs(stack)) {
      Pair pairs[batch] = {};
      for_batch<First>(
          [&](int i) { pairs[i] = *reinterpret_cast<const Pair*>(at[i].template in<Result>(stack, column)); });
      RJ_UNROLL
      for (int i = 0; i < 2 * batch; ++i) inputs[i / 2][i % 2].a.value[Operand] = pairs[i / 2][i % 2];
    } else {
      for_batch<First>([&](int i) {
        const Matrix matrix = stack[at[i].token];
        inputs[i][0].a.value[Operand] = matrix.load(at[i].slot, column);
        if (both) inputs[i][1].a.value[Operand] = matrix.load(at[i].slot, column + 1);
      });
    }
  }

  template <int First>
  RJ_FN void store_batch(const float (&sums)[Rows / 2], const float (&bias)[2]) const {
    Place at[batch];
    Inputs inputs[batch][2];
    RJ_UNROLL
    for (int i = 0; i < batch; ++i) {
      const int row = row_of(First + i);
      at[i] = Selected ? Place::unpacked(row < rows ? places[row] : 0) : Place{0, first_row + row};
      inputs[i][0] = {bias[0], {}};
      inputs[i][1] = {bias[1], {}};
    }
    static_for<Operands>([&](auto operand) { load_operand<First, operand>(at, inputs); });

    Pair results[batch];
    RJ_UNROLL
    for (int i = 0; i < batch; ++i) {
      results[i] = Pair::of([&](int side) { return inputs[i][side].finish(sums[sum_of(First + i, side)]); });
    }
    const auto to = [&](int i) { return at[i].template in<Result>(operands.out, column); };
    if (has_pairs(operands.out)) {
      for_batch<First>([&](int i) { *reinterpret_cast<Pair*>(to(i)) = results[i]; });
    } else {
      for_batch<First>([&](int i) {
        to(i)[0] = results[i].stored(0);
        if (both) to(i)[operands.out.first.column_stride] = results[i].stored(1);
      });
    }
  }

  RJ_FN void store(const float (&sums)[Rows / 2]) const {
    if (column >= operands.weight.rows) return;
    const float bias[2] = {operands.bias_at(column), both ? operands.bias_at(column + 1) : 0.0F};
    static_for<Rows / 4 / batch>([&](auto index) {
      if (row_of(index * batch) < rows) store_batch<index * batch>(sums, bias);
    });
  }
};

}  // namespace rudajit::cuda
