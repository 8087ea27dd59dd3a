// Matmul for few rows, where memory is the limit: weights are decoded in registers as they stream past, once.
#pragma once

#include "host/byte_tile.hpp"
#include "host/level_tile.hpp"
#include "host/plain_tile.hpp"
#include "host/results.hpp"

namespace rudajit::host {

template <class Format, class As, int Rows, class Epilogue, int Operands>
struct MatmulDirect {
  using Arguments = MatmulArguments;
  static constexpr Form form{As::value};
  static constexpr bool plain = Format::layout.family == Family::floats;
  static_assert(plain ? form != Form::rounded : form != Form::bfloat16, "no tile multiplies these two");
  template <class Plain, class Bytes, class Levels>
  using ByArithmetic = Choose<plain, Plain, Choose<form == Form::rounded, Bytes, Levels>>;
  using Chunk = ByArithmetic<PlainRows<Format>, ByteChunk<Format>, FloatChunk<Format>>;
  using Tile = ByArithmetic<PlainTile<Format, form, Rows>, ByteTile<Format, false, 1, Rows>, LevelTile<Format, Rows>>;
  /// The strips whose results leave together, which gives an epilogue several vectors to work on.
  static constexpr int batch = divide_up(4, Rows);
  using Out = Results<batch, Rows, Epilogue, Operands>;

  static void run(const Arguments& arguments, i64 /*task*/, void* /*scratch*/) {
    const PackedMatrix weight = arguments.weight;
    const Part all = arguments.panels;
    prefetch(chunk_of<Format>(weight, all.first, 0).words, arguments.prefetch_bytes);
    typename Out::Tile totals = {};
    for (int first = all.first; first < all.end; first += batch) {
      const Part strips{first, lesser(first + batch, all.end)};
      Out::prefetch(arguments, strips, 0);
#pragma nounroll
      for (int strip = first; strip < strips.end; ++strip) {
        Sums sums = {};
        multiply(sums, weight, strip, arguments.records, arguments.prefetch_bytes);
        for (int r = 0; r < Rows; ++r) {
          sum_neighbours<row_vectors>(sums[r]);
          totals[r][strip - first] = sums[r][0];
        }
      }
      Out::write(arguments, strips, 0, totals);
    }
  }

 private:
  static constexpr int row_vectors = plain ? lanes : 1;
  using Sums = Floats[Rows][row_vectors];

  static RJ_FN void multiply(Sums& sums, const PackedMatrix& weight, int strip, const u8* first_records, int distance) {
    constexpr int steps = plain ? plain_tile_steps<Rows> : chunk_units;
    constexpr int step_bytes = packed_layout<Format>.chunk_words() * vector_bytes / steps;
    constexpr int records_bytes = Rows * Tile::record.bytes();
    constexpr int step_records = divide_up(records_bytes, steps);
    const u8* records = first_records;
    for (int c = 0; c < weight.chunks(); ++c, records += records_bytes) {
      const StripChunk packed = chunk_of<Format>(weight, strip, c);
      const u8* ahead = reinterpret_cast<const u8*>(packed.words) + distance;
      Chunk chunk;
      chunk.open(packed);
      const u8* next_records = c + 1 < weight.chunks() ? records + records_bytes : first_records;
      Tile::add(sums, &chunk, records, packed.units, [=](i64 step) RJ_INLINE {
        prefetch(ahead + step * step_bytes, step_bytes);
        // So many rows' records do not stay in the first cache.
        if constexpr (Rows >= 4) prefetch(next_records + step * step_records, step_records);
      });
    }
  }
};

}  // namespace rudajit::host
