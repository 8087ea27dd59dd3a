// One chunk of plain weights by a few rows of activations. Vectors run along the rows here, so an output is a whole
// vector of sums until its strip ends.
#pragma once

#include "host/row_chunk.hpp"
#include "host/word_dot.hpp"

namespace rudajit::host {

/// The weight rows that share each load of activations: as many as leave their sums in registers.
template <int Rows>
inline constexpr int plain_tile_height = [] {
  int height = 4;
  while (height > 1 && height * (Rows + 1) + 2 > vector_registers) height /= 2;
  return height;
}();

template <int Rows>
inline constexpr int plain_tile_steps = lanes / plain_tile_height<Rows> * chunk_units;

template <class Format, Form As, int Rows>
struct PlainTile {
  static_assert(As == Form::float32 || Format::layout.encoding == Encoding::bf16, "only bf16 is multiplied as it lies");
  static constexpr Record record = wide_record(As, Format::layout);

  template <class Hook>
  static RJ_FN void add(Floats (&sums)[Rows][lanes], const PlainRows<Format>* chunk, const u8* records, int units,
                        const Hook& each_step) {
    constexpr int height = plain_tile_height<Rows>;
    constexpr int unit_vectors = unit_values * record.value_bytes() / vector_bytes;
    int step = 0;
#pragma nounroll
    for (int first = 0; first < lanes; first += height) {
      Floats totals[Rows][height] = {};
#pragma nounroll
      for (i64 u = 0; u < units; ++u) {
        each_step(step++);
        RJ_UNROLL
        for (int part = 0; part < unit_vectors; ++part) {
          const i64 i = u * unit_vectors + part;
          Words weights[height];
          RJ_UNROLL
          for (int h = 0; h < height; ++h) {
            weights[h] = As == Form::float32 ? as<Words>(chunk->values(first + h, i)) : chunk->words(first + h, i);
          }
          RJ_UNROLL
          for (int r = 0; r < Rows; ++r) {
            const Words x = opaque(load<Words>(records + r * record.bytes() + i * vector_bytes));
            RJ_UNROLL
            for (int h = 0; h < height; ++h) add_products<As>(totals[r][h], weights[h], x);
          }
        }
      }
      RJ_UNROLL
      for (int i = 0; i < Rows * height; ++i) sums[i / height][first + i % height] += totals[i / height][i % height];
    }
  }
};

}  // namespace rudajit::host
