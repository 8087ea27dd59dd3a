// Matmul for few rows, where memory is the limit: weights are decoded in registers as they stream past, once.
#pragma once

#include "host/byte_tile.hpp"
#include "host/float_tile.hpp"
#include "host/results.hpp"

namespace rudajit::host {

template <class Format, bool Rounded, int Rows>
struct MatmulDirect {
  static_assert(!Rounded || Format::layout.family != Family::floats, "plain weights take f32 activations");
  using Arguments = MatmulArguments;
  using Chunk = Choose<Rounded, ByteChunk<Format>, FloatChunk<Format>>;
  using Tile = Choose<Rounded, ByteTile<Format, false, 1, Rows>, LevelTile<Format, Rows>>;

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    constexpr int unit_bytes = packed_layout<Format>.chunk_words() * vector_bytes / chunk_units;
    const PackedMatrix weight = arguments.weight;
    const Part strips(task, arguments.tasks, weight.strips);
    prefetch(chunk_of<Format>(weight, strips.first, 0), arguments.prefetch_bytes);
    for (int strip = strips.first; strip < strips.end; ++strip) {
      prefetch_results(arguments, strip, 1, 0, Rows);
      Floats sums[Rows][1] = {};
      const u8* records = arguments.records;
      for (int c = 0; c < weight.chunks(); ++c, records += Rows * Tile::record.bytes()) {
        const Words* words = chunk_of<Format>(weight, strip, c);
        const u8* ahead = reinterpret_cast<const u8*>(words) + arguments.prefetch_bytes;
        Chunk chunk;
        chunk.open(words, weight.units_of(c));
        Tile::add(sums, &chunk, records, weight.units_of(c),
                  [ahead](i64 unit) RJ_INLINE { prefetch(ahead + unit * unit_bytes, unit_bytes); });
      }
      write_results(arguments, strip, 0, Rows, sums[0], 1);
    }
  }
};

}  // namespace rudajit::host
