// Packed strips to a matrix of any type and strides.
#pragma once

#include "host/band.hpp"
#include "host/row_chunk.hpp"
#include "host/row_writer.hpp"

namespace rudajit::host {

template <class Format>
struct Dequantize {
  using Arguments = DequantizeArguments;

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    constexpr int chunk_bytes = packed_layout<Format>.chunk_words() * vector_bytes;
    constexpr int chunks_ahead = divide_up(4096, chunk_bytes);
    const PackedMatrix weight = arguments.weight;
    const bool turns = is_transposed(arguments.out.stack.first);
    StripBand band;
    const RowWriter writer(turns ? band.in_place_of(arguments.out) : arguments.out);
    const Part strips = Part::of(task, arguments.out.tasks, weight.strips);
    for (int strip = strips.first; strip < strips.end; ++strip) {
      const int rows = lesser(lanes, weight.rows - strip * lanes);
      for (int chunk = 0; chunk < weight.chunks(); ++chunk) {
        const auto* ahead = reinterpret_cast<const u8*>(chunk_of<Format>(weight, strip, chunk + chunks_ahead).words);
        RowChunk<Format> decoded;
        decoded.open(chunk_of<Format>(weight, strip, chunk));
        for (int row = 0; row < rows; ++row) {
          prefetch(ahead + row * (chunk_bytes / lanes), chunk_bytes / lanes);
          writer.write({0, turns ? StripBand::place_of(row, chunk) : strip * lanes + row}, chunk,
                       [&](i64 i) RJ_INLINE { return decoded.values(row, i); });
        }
        if (turns) band.write(RowPlace{0, strip * lanes}.in(arguments.out.stack), chunk, rows, weight.values_of(chunk));
      }
    }
  }
};

}  // namespace rudajit::host
