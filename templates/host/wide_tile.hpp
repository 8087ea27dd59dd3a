// One chunk of Strips strips by Rows rows of activations wider than a byte. Each chunk is summed by itself, which keeps
// long rows accurate.
#pragma once

#include "host/wide_chunk.hpp"
#include "host/word_dot.hpp"

namespace rudajit::host {

template <class Format, Form As, int Strips, int Rows>
struct WideTile {
  using Chunk = WideChunk<Format, As>;
  static constexpr Record record = wide_record(As, Format::layout);

  template <class Hook>
  static RJ_FN void add(Floats (&sums)[Rows][Strips], const Chunk* chunks, const u8* records, int units,
                        const Hook& each_unit) {
    // A tile of one row splits its sums, so that the multiplications do not wait for one another.
    constexpr int ways = Rows == 1 ? 4 : 1;
    WordTotal<As> totals[Rows][Strips][ways] = {};
#pragma nounroll
    for (int u = 0; u < units; ++u) {
      each_unit(u);
      constexpr int step = greater(ways, 2);
#pragma nounroll
      for (i64 first = i64{u} * Chunk::unit_words; first < i64{u + 1} * Chunk::unit_words; first += step) {
        RJ_UNROLL
        for (int i = 0; i < step * Rows; ++i) {
          const int j = i / Rows;
          const Words x = broadcast<u32>(records + i % Rows * record.bytes() + 4 * (first + j));
          RJ_UNROLL
          for (int s = 0; s < Strips; ++s) add_products<As>(totals[i % Rows][s][j % ways], chunks[s].word(first, j), x);
        }
      }
    }
    RJ_UNROLL
    for (int i = 0; i < Rows * Strips; ++i) {
      const int r = i / Strips;
      const int s = i % Strips;
      WordTotal<As> total = totals[r][s][0];
      for (int way = 1; way < ways; ++way) total += totals[r][s][way];
      if constexpr (As == Form::rounded) {
        const Floats scale = broadcast<float>(records + r * record.bytes() + record.scale_at());
        sums[r][s] += convert<Floats>(total) * chunks[s].scale[0] * scale;
      } else {
        sums[r][s] += total;
      }
    }
  }
};

}  // namespace rudajit::host
