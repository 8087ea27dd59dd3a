// Orders the steps of large matrices among the blocks of one launch, with no help from the host.
//
// A step is one pass over a matrix's tiles. Blocks draw tickets, each of which names a step and a tile, and wait until
// that step is open. The block that finishes a step's last tile works out the next step, and opens it. A block waits
// only for tickets that running blocks hold, so the grid need not be resident all at once.
#pragma once

#include "common/matrix_exp/exponentiate.hpp"
#include "cuda/matrix_exp/arguments.hpp"

namespace rudajit::expm {

template <class Float>
struct Step {
  enum Kind : int { load, scale, line_norm, multiply, mix, store, end };

  Kind kind = load;
  int degree = 0;
  Product product{};  ///< a store reads its `left`
  Float factor = 0;
  i64 matrix = 0;
};

/// An engine that does nothing. Given the results of the steps so far, it finds the step at `position`.
template <class Float>
class Rehearsal {
  using S = Step<Float>;

 public:
  using Real = Float;
  static constexpr bool adaptive = true;
  /// The load, three scalings, three powers and the line norm come first. No later step has a result.
  static constexpr int measured_steps = 8;

  static RJ_FN S step_at(int position, const volatile Float* sums) {
    Rehearsal engine(position, sums);
    exponentiate(engine);
    engine.note({S::store, 0, {0, engine.result_, 0, Product::stores}});
    return engine.found_;
  }

  [[nodiscard]] RJ_FN bool any(bool mask) const { return mask && at_ <= wanted_; }
  RJ_FN Float squares() { return note({S::load}); }
  RJ_FN Float scale(Float factor) { return note({S::scale, 0, {}, factor}); }
  RJ_FN Float line_norm() { return note({S::line_norm}); }
  template <Stage Which>
  RJ_FN Float multiply(Float feed) {
    return note({S::multiply, 0, product_of<Float>(Which), feed});
  }
  template <int Degree>
  RJ_FN void mix(Float scale) {
    note({S::mix, Degree, {}, scale});
  }
  RJ_FN void square(bool /*active*/) {
    note({S::multiply, 0, {1 - result_, result_, result_, Product::stores}});
    result_ = 1 - result_;
  }

 private:
  RJ_FN Rehearsal(int position, const volatile Float* sums) : wanted_(position), sums_(sums) {}

  RJ_FN Float note(const S& step) {
    const int position = at_++;
    if (position == wanted_) found_ = step;
    return position < lesser(wanted_, int{measured_steps}) ? sums_[position] : 0;
  }

  int wanted_;
  const volatile Float* sums_;
  int at_ = 0;
  int result_ = result;
  S found_{};
};

/// Of one bench. Only a block's first thread uses it.
template <class Float>
struct Progress {
  struct Ticket {
    Step<Float> step;
    u64 number;  ///< of the step
    int tile;
  };

  RJ_FN void reset(i64 first_matrix) {
    drawn = finished = open = 0;
    position = 0;
    step = {Step<Float>::load, 0, {}, 0, first_matrix};
  }

  RJ_FN Ticket draw(int tiles) {
    const u64 ticket = atomicAdd(&drawn, 1);
    const u64 number = ticket / tiles;
    while (*static_cast<volatile u64*>(&open) < number) __nanosleep(40);
    __threadfence();
    return {step, number, static_cast<int>(ticket - number * tiles)};
  }

  /// The block's writes to the tile must be ordered before this, by a barrier.
  RJ_FN void finish(const Ticket& ticket, Float measured, int tiles, const TilesArguments& arguments) {
    static_assert(sizeof(Progress) <= TilesArguments::progress_bytes);
    auto* const tile_sums = reinterpret_cast<Float*>(reinterpret_cast<u8*>(this) + TilesArguments::progress_bytes);
    tile_sums[ticket.tile] = measured;
    __threadfence();
    if (atomicAdd(&finished, 1) + 1 != (ticket.number + 1) * tiles) return;
    __threadfence();

    if (position < Rehearsal<Float>::measured_steps) {
      Float sum = 0;
      RJ_UNROLL_BY(8)
      for (int tile = 0; tile < tiles; ++tile) {
        sum = ticket.step.kind == Step<Float>::line_norm ? greater(sum, tile_sums[tile]) : sum + tile_sums[tile];
      }
      sums[position] = sum;
    }
    const bool stored = ticket.step.kind == Step<Float>::store;
    position = stored ? 0 : position + 1;
    Step<Float> next = Rehearsal<Float>::step_at(position, sums);
    next.matrix = ticket.step.matrix + (stored ? arguments.benches : 0);
    const bool ends = next.matrix >= arguments.batch.count;
    if (ends) next.kind = Step<Float>::end;
    step = next;
    __threadfence();
    atomicExch(&open, ends ? ~u64{0} : ticket.number + 1);
  }

  // What is polled lies apart from what is counted.
  alignas(128) u64 drawn;
  u64 finished;
  alignas(128) u64 open;  ///< the latest step that may start
  Step<Float> step;
  int position;  ///< of that step, among those of its matrix
  Float sums[Rehearsal<Float>::measured_steps];
};

}  // namespace rudajit::expm
