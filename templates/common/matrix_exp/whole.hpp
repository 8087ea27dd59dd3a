// The engine for the smallest matrices: each lane of a CPU's vector, or each thread of a GPU, has a whole one.
#pragma once

#include "common/matrix_exp/exponentiate.hpp"
#include "common/matrix_exp/scalar.hpp"

namespace rudajit::expm {

/// `Machine` has Real, `sums` (how many may be in registers at once), `unrolled`, any(mask), and idle(), which is
/// called between the blocks of a product.
template <class Machine, int Parts, int Order>
class WholeMatrices {
 public:
  using Real = typename Machine::Real;
  using Float = typename Math<Real>::Float;
  using Entry = Number<Real, Parts>;
  static constexpr bool adaptive = false;
  static constexpr int blocks = divide_up(Order, greater(1, Machine::sums / (Order * Parts)));

  /// `slots` has A in its first matrix, and gets exp(A) there.
  using Slots = Entry[slot_count(sizeof(Float))][Order * Order];
  static RJ_FN void run(Machine& machine, Slots& slots) {
    if constexpr (Order == 1) {
      slots[0][0] = scalar_exp(slots[0][0]);
    } else {
      WholeMatrices engine(machine, slots);
      exponentiate(engine);
    }
  }

  template <class Mask>
  RJ_FN bool any(Mask mask) {
    return Machine::any(mask);
  }

  RJ_FN Real squares() {
    Squares<Real> squares;
    for_entries([&](int at, int turn, bool /*on_diagonal*/) RJ_LAMBDA { squares.add(turn, slots_[0][at]); });
    return squares.total();
  }

  RJ_FN Real scale(Real factor) {
    for_entries([&](int at, int /*turn*/, bool /*on_diagonal*/) RJ_LAMBDA { scale_by(slots_[0][at], factor); });
    return squares();
  }

  template <Stage Which>
  RJ_FN Real multiply(Float feed) {
    constexpr Product product = product_of<Float>(Which);
    return multiply<product.mode>(slots_[product.to], slots_[product.left], slots_[product.right], feed);
  }

  template <int Degree>
  RJ_FN void mix(Real scale) {
    const Mixer<Degree, Real> mixer(scale);
    for_entries([&](int at, int /*turn*/, bool on_diagonal) RJ_LAMBDA {
      Entry entries[5];
      RJ_UNROLL
      for (int k = 0; k < mixer.powers; ++k) entries[k] = slots_[k][at];
      mixer(entries, on_diagonal);
      RJ_UNROLL
      for (int t = 0; t < mixer.terms; ++t) slots_[t][at] = entries[t];
    });
  }

  template <class Mask>
  RJ_FN void square(Mask active) {
    multiply<Product::stores>(slots_[middle], slots_[result], slots_[result], 0);
    for_entries([&](int at, int /*turn*/, bool /*on_diagonal*/) RJ_LAMBDA {
      RJ_UNROLL
      for (int p = 0; p < Parts; ++p) {
        const Real squared = slots_[middle][at].part[p];
        const Real kept = slots_[result][at].part[p];
        slots_[result][at].part[p] = active ? squared : kept;
      }
    });
  }

 private:
  static constexpr int unroll = Machine::unrolled ? Order : 1;
  static constexpr int block_rows = divide_up(Order, blocks);

  RJ_FN WholeMatrices(Machine& machine, Slots& slots) : machine_(machine), slots_(slots) {}

  template <class Body>
  static RJ_FN void for_entries(const Body& body) {
    RJ_UNROLL_BY(unroll)
    for (int row = 0; row < Order; ++row) {
      RJ_UNROLL
      for (int column = 0; column < Order; ++column) body(row * Order + column, column, row == column);
    }
  }

  template <Product::Mode Mode>
  RJ_FN Real multiply(Entry* to, const Entry* a, const Entry* b, Float feed) {
    Squares<Real> squares;
    const auto block = [&](int first, auto rows) RJ_LAMBDA {
      constexpr int count = decltype(rows)::value * Order;
      machine_.idle();
      Entry sums[count];
      RJ_UNROLL
      for (int i = 0; i < count; ++i) sums[i] = Mode == Product::feeds ? to[first + i] : Entry{};
      RJ_UNROLL_BY(unroll)
      for (int k = 0; k < Order; ++k) {
        RJ_UNROLL
        for (int j = 0; j < Order; ++j) {
          RJ_UNROLL
          for (int i = 0; i < count; i += Order) multiply_add(sums[i + j], a[first + i + k], b[k * Order + j]);
        }
      }
      RJ_UNROLL
      for (int i = 0; i < count; ++i) {
        // I comes last, or each small term would be rounded to its size.
        if constexpr (Mode == Product::adds) add_multiple(sums[i], to[first + i], Float{1});
        to[first + i] = sums[i];
        if constexpr (Mode == Product::measures) squares.add(i, sums[i]);
        if constexpr (Mode == Product::feeds) add_multiple(slots_[outer][first + i], sums[i], feed);
      }
    };
    constexpr int rest = Order % block_rows;
    RJ_UNROLL_BY(unroll)
    for (int row = 0; row < Order - rest; row += block_rows) block(row * Order, Constant<block_rows>{});
    if constexpr (rest != 0) block((Order - rest) * Order, Constant<rest>{});
    return squares.total();
  }

  Machine& machine_;
  Slots& slots_;
};

}  // namespace rudajit::expm
