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
  using Stored = typename Result::Storage;
  using Pair = Values<Result, 2>;
  /// The rows whose loads are in flight together. No load may pass a store, since an operand may be `out`.
  static constexpr int batch = lesser(Rows / 4, Operands <= 1 ? 16 : 16 / round_up(Operands, 2));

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

  /// Calls `body(i, address)` for the batch's rows that are there. Addresses are worked out for the others too, which
  /// leaves each access a predicate, not a branch.
  template <class Stored, int First, class Body>
  RJ_FN void for_rows(const Stack& stack, const u32 (&at)[batch], const Body& body) const {
    const i64 row_stride = stack.first.row_stride;
    Stored* address = static_cast<Stored*>(stack.first.data) + column * stack.first.column_stride;
    if constexpr (!Selected) address += (first_row + row_of(First)) * row_stride;
    RJ_UNROLL
    for (int i = 0; i < batch; ++i) {
      const Place place = Selected ? Place::unpacked(at[i]) : Place{};
      Stored* own = address + static_cast<u32>(place.token) * stack.stride + static_cast<u32>(place.slot) * row_stride;
      if (row_of(First + i) < rows) body(i, own);
      if constexpr (!Selected) address += (i % 2 == 0 ? 1 : 7) * row_stride;
    }
  }

  template <int First, int Operand>
  RJ_FN void load_operand(const u32 (&at)[batch], Inputs (&inputs)[batch][2]) const {
    const Stack& stack = operands.epilogue.stacks[Operand];
    const auto set = [&](const auto& value_at) {
      RJ_UNROLL
      for (int i = 0; i < 2 * batch; ++i) inputs[i / 2][i % 2].a.value[Operand] = value_at(i / 2, i % 2);
    };
    if (has_pairs(stack)) {
      Pair pairs[batch] = {};
      for_rows<Stored, First>(stack, at,
                              [&](int i, const Stored* from) { pairs[i] = *reinterpret_cast<const Pair*>(from); });
      return set([&](int i, int side) { return pairs[i][side]; });
    }
    u32 bits[batch][2] = {};
    const auto load = [&](int i, const auto* from) {
      bits[i][0] = from[0];
      bits[i][1] = from[both ? stack.first.column_stride : 0];
    };
    const Element element = stack.first.element;
    element == Element::float32 ? for_rows<u32, First>(stack, at, load) : for_rows<u16, First>(stack, at, load);
    set([&](int i, int side) {
      return element == Element::float16 ? from_f16(bits[i][side])
                                         : bits_as<float>(bits[i][side] << (element == Element::bfloat16 ? 16 : 0));
    });
  }

  template <int First>
  RJ_FN void store_batch(const float (&sums)[Rows / 2], const float (&bias)[2], bool in_pairs) const {
    u32 at[batch];
    Inputs inputs[batch][2];
    RJ_UNROLL
    for (int i = 0; i < batch; ++i) {
      at[i] = Selected && row_of(First + i) < rows ? places[row_of(First + i)] : 0;
      inputs[i][0] = {bias[0], {}};
      inputs[i][1] = {bias[1], {}};
    }
    static_for<Operands>([&](auto operand) { load_operand<First, operand>(at, inputs); });

    Pair results[batch];
    RJ_UNROLL
    for (int i = 0; i < batch; ++i) {
      results[i] = Pair::of([&](int side) { return inputs[i][side].finish(sums[sum_of(First + i, side)]); });
    }
    if (in_pairs) {
      for_rows<Stored, First>(operands.out, at, [&](int i, Stored* to) { *reinterpret_cast<Pair*>(to) = results[i]; });
    } else {
      for_rows<Stored, First>(operands.out, at, [&](int i, Stored* to) {
        to[0] = results[i].stored(0);
        if (both) to[operands.out.first.column_stride] = results[i].stored(1);
      });
    }
  }

  RJ_FN void store(const float (&sums)[Rows / 2]) const {
    if (column >= operands.weight.rows) return;
    const float bias[2] = {operands.bias_at(column), both ? operands.bias_at(column + 1) : 0.0F};
    const bool in_pairs = has_pairs(operands.out);
    static_for<Rows / 4 / batch>([&](auto index) {
      if (row_of(index * batch) < rows) store_batch<index * batch>(sums, bias, in_pairs);
    });
  }
};

}  // namespace rudajit::cuda
