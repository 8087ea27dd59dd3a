// Rows of activations plus, or times, one row of f32 weights.
#pragma once

#include "host/row_writer.hpp"

namespace rudajit::host {

struct Elementwise {
  using Arguments = ElementwiseArguments;

  static void run(const Arguments& given, i64 task, void* /*scratch*/) {
    constexpr int values_ahead = 4 * chunk_values;
    const Arguments arguments = given;
    const RowWriter writer(arguments.out);
    const int width = arguments.out.width;
    const int last_column = width / chunk_values * chunk_values;
    Floats last_weights[chunk_values / lanes];
    load_values({const_cast<float*>(arguments.weights), 0, 1, Element::float32}, 0, last_column, width, last_weights);

    for (Pieces pieces(arguments.out, task); !pieces.done(); pieces.advance()) {
      const int column = pieces.chunk * chunk_values;
      const Matrix row = pieces.place.in(arguments.x);
      Floats x[chunk_values / lanes];
      load_values(row, 0, column, width, x);
      const u8* ahead = address_of(row, column + values_ahead);
      const float* weights = column < last_column ? arguments.weights + column : reinterpret_cast<float*>(last_weights);
      writer.write(pieces.place, pieces.chunk, [&](i64 i) RJ_INLINE {
        __builtin_prefetch(ahead + i * lanes * size_of(row.element));
        const auto weight = load<Floats>(weights + i * lanes);
        return arguments.multiplies ? x[i] * weight : x[i] + weight;
      });
    }
  }
};

}  // namespace rudajit::host
