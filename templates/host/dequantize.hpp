// Packed strips to a matrix of any type and strides.
#pragma once

#include "host/float_chunk.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

template <class Format>
struct Dequantize {
  using Arguments = DequantizeArguments;

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    const PackedMatrix weight = arguments.weight;
    const Matrix out = arguments.out;
    const Part strips(task, arguments.tasks, weight.strips);
    for (int strip = strips.first; strip < strips.end; ++strip) {
      for (int chunk = 0; chunk < weight.chunks(); ++chunk) {
        ValueChunk<Format> decoded;
        decoded.open(chunk_of<Format>(weight, strip, chunk), weight.units_of(chunk));
        auto* squares = reinterpret_cast<Floats(*)[lanes]>(decoded.values);
        const int count = divide_up(weight.values_of(chunk), lanes);
        for (int i = 0; i < count; ++i) transpose(squares[i]);
        for (int row = 0; row < lesser(lanes, weight.rows - strip * lanes); ++row) {
          for (int i = 0; i < count; ++i) {
            store_values(out, strip * lanes + row, chunk * chunk_values + i * lanes, weight.width, squares[i][row]);
          }
        }
      }
    }
  }
};

}  // namespace rudajit::host
