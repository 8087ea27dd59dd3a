// Rows of x plus or times one row of f32 values. A thread takes a few units: vectors where the strides allow.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/values.cuh"

namespace rudajit::cuda {

template <class Type>
struct Elementwise {
  using Arguments = ElementwiseArguments;
  using Stored = typename Type::Storage;
  static constexpr int threads = helper_threads;
  static constexpr int blocks_per_sm = RJ_SM >= 80 ? 6 : 4;  // sm_75 holds 1,024 threads

  /// `apply(x, w)` gives what to store. All loads come first: none may pass a store, since out may be x.
  template <class Unit, int Count, class Apply>
  static RJ_FN void for_units(const Arguments& arguments, const Apply& apply) {
    using Weights = Floats<Count>;
    const u32 first = blockIdx.x * (threads * elementwise_units) + threadIdx.x;
    Unit units[elementwise_units];
    Weights weights[elementwise_units];
    Unit* to[elementwise_units];
    RJ_UNROLL
    for (int i = 0; i < elementwise_units; ++i) {
      const u32 unit = first + i * threads;
      const u32 row = unit / arguments.row_units;
      const Place place{static_cast<int>(row / arguments.rows), static_cast<int>(row % arguments.rows)};
      const int column = static_cast<int>(unit % arguments.row_units * Count);
      to[i] = reinterpret_cast<Unit*>(place.in<Type>(arguments.out, column));
      weights[i] = *reinterpret_cast<const Weights*>(arguments.values + column);
      if (unit < arguments.units) units[i] = *reinterpret_cast<const Unit*>(place.in<Type>(arguments.x, column));
    }
    RJ_UNROLL
    for (int i = 0; i < elementwise_units; ++i) {
      if (first + i * threads < arguments.units) *to[i] = apply(units[i], weights[i]);
    }
  }

  static RJ_FN void run(const Arguments& arguments) {
    const auto combine = [&](float x, float w) { return arguments.multiplies ? x * w : x + w; };
    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    if (arguments.in_vectors) {
      for_units<Vector<Type>, vector_values<Type>>(arguments, [&](const Vector<Type>& x, const auto& w) {
        return Vector<Type>::of([&](int i) { return combine(x[i], w.value[i]); });
      });
    } else {
      for_units<Stored, 1>(arguments,
                           [&](Stored x, Floats<1> w) { return Type::narrow(combine(Type::widen(x), w.value[0])); });
    }
  }
};

}  // namespace rudajit::cuda
