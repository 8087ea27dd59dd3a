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
  static constexpr int blocks_per_sm = 4;

  /// `apply(unit, column)` gives what to store.
  template <class Unit, class Apply>
  static RJ_FN void for_units(const Arguments& arguments, const Apply& apply) {
    const u32 first = blockIdx.x * (threads * elementwise_units) + threadIdx.x;
    Unit units[elementwise_units];
    Place places[elementwise_units];
    int columns[elementwise_units];
    RJ_UNROLL
    for (int i = 0; i < elementwise_units; ++i) {
      const u32 unit = first + i * threads;
      const u32 row = unit / arguments.row_units;
      places[i] = {static_cast<int>(row / arguments.rows), static_cast<int>(row % arguments.rows)};
      columns[i] = static_cast<int>(unit % arguments.row_units * (sizeof(Unit) / sizeof(Stored)));
      if (unit < arguments.units)
        units[i] = *reinterpret_cast<const Unit*>(places[i].in<Type>(arguments.x, columns[i]));
    }
    RJ_UNROLL
    for (int i = 0; i < elementwise_units; ++i) {
      if (first + i * threads < arguments.units) {
        *reinterpret_cast<Unit*>(places[i].in<Type>(arguments.out, columns[i])) = apply(units[i], columns[i]);
      }
    }
  }

  static RJ_FN void run(const Arguments& arguments) {
    const auto combine = [&](float x, float w) { return arguments.multiplies ? x * w : x + w; };
    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    if (arguments.in_vectors) {
      for_units<Vector<Type>>(arguments, [&](const Vector<Type>& x, int column) {
        Vector<types::float32> w[vector_values<Type> / 4];
        RJ_UNROLL
        for (int i = 0; i < vector_values<Type> / 4; ++i) {
          w[i] = reinterpret_cast<const Vector<types::float32>*>(arguments.values + column)[i];
        }
        return Vector<Type>::of([&](int i) { return combine(x[i], w[i / 4][i % 4]); });
      });
    } else {
      for_units<Stored>(arguments, [&](Stored x, int column) {
        return Type::narrow(combine(Type::widen(x), arguments.values[column]));
      });
    }
  }
};

}  // namespace rudajit::cuda
