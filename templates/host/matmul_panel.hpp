// Matmul for many rows, where arithmetic is the limit. A panel is Strips strips. Each of its chunks is decoded once
// into the first-level cache, and all the task's rows pass over it, a tile at a time.
#pragma once

#include "host/byte_tile.hpp"
#include "host/results.hpp"
#include "host/wide_tile.hpp"

namespace rudajit::host {

template <class Format, class As, int Strips, int Rows, class Epilogue, int Operands>
struct MatmulPanel {
  using Arguments = MatmulArguments;
  static constexpr Form form{As::value};
  static constexpr bool in_bytes = form == Form::rounded && Format::layout.family != Family::floats;
  using Chunk = Choose<in_bytes, ExpandedChunk<Format>, WideChunk<Format, form>>;
  template <int Height>
  using Tile = Choose<in_bytes, ByteTile<Format, true, Strips, Height>, WideTile<Format, form, Strips, Height>>;
  using Sums = Floats[Strips];  ///< of a row
  using Out = Results<Strips, Rows, Epilogue, Operands>;
  static_assert(sizeof(Chunk) <= panel_strip_vectors * vector_bytes);

  static void run(const Arguments& arguments, i64 /*task*/, void* scratch) {
    const PackedMatrix weight = arguments.weight;
    const Part panels = arguments.panels;
    auto* chunks = static_cast<Chunk*>(scratch);
    auto* sums = reinterpret_cast<Sums*>(chunks + Strips);
    for (int s = 0; s < Strips; ++s)
      prefetch(chunk_of<Format>(weight, panels.first * Strips + s, 0).words, chunk_bytes);
    for (int strip = panels.first * Strips; strip < panels.end * Strips; strip += Strips) {
      const int strips = lesser(Strips, weight.strips - strip);
      for (int c = 0; c < weight.chunks(); ++c) {
#pragma nounroll
        for (int s = 0; s < Strips; ++s) {
          // The last panel repeats a strip where it is short of them.
          chunks[s].open(chunk_of<Format>(weight, strip + lesser(s, strips - 1), c));
        }
        pass_rows(arguments, {strip, c}, chunks, sums);
      }
    }
  }

 private:
  static constexpr int chunk_bytes = packed_layout<Format>.chunk_words() * vector_bytes;
  static constexpr int record_bytes = Tile<1>::record.bytes();
  /// Enough to fetch a whole chunk in the fewest tiles that this kernel usually has.
  static constexpr int most_fetched_bytes =
      round_up(divide_up(chunk_bytes, divide_up(most_direct_rows + 1, Rows) * chunk_units), line_bytes);

  struct Place {
    int strip;
    int chunk;
  };

  __attribute__((noinline)) static void pass_rows(const Arguments& arguments, Place place, const Chunk* chunks,
                                                  Sums* sums) {
    const PackedMatrix weight = arguments.weight;
    const int rows = arguments.rows.count;
    // A tile of one row is half as efficient, so those take only a short remainder.
    const int tiles = (rows + (Rows - 1) / 2) / Rows;
    const int passes = tiles + greater(rows - tiles * Rows, 0);
    const Part strips{place.strip, place.strip + Strips};
    const int units = weight.units_of(place.chunk);
    const bool last = place.chunk + 1 == weight.chunks();
    const u8* records = arguments.records + i64{place.chunk} * arguments.rows.padded * record_bytes;
    // Every unit of work fetches a little of the next tile's records, and of the chunks that are decoded next.
    const auto* next = reinterpret_cast<const u8*>(
        chunk_of<Format>(weight, last ? place.strip + Strips : place.strip, last ? 0 : place.chunk + 1).words);
    const i64 step = lesser(most_fetched_bytes, divide_up(chunk_bytes, passes * units));
    const auto pass = [&]<int Height>(Constant<Height>, int row) RJ_INLINE {
      auto& own = *reinterpret_cast<Sums(*)[Height]>(sums + row);
      if (place.chunk == 0) {
        RJ_UNROLL
        for (int i = 0; i < Height * Strips; ++i) own[i / Strips][i % Strips] = Floats{};
      }
      Tile<Height>::add(own, chunks, records, units, [&](i64 unit) RJ_INLINE {
        constexpr int unit_bytes = divide_up(Height * record_bytes, chunk_units);
        prefetch(records + Height * record_bytes + unit * unit_bytes, unit_bytes);
        for (int s = 0; s < Strips; ++s) prefetch(next + s * weight.strip_bytes, most_fetched_bytes);
        next += step;
      });
      records += Height * record_bytes;
    };
    if (last) Out::prefetch(arguments, strips, 0);
    for (int row = 0; row < rows; row += Rows) {
      if (last) Out::prefetch(arguments, strips, row + Rows);
      if (row < tiles * Rows) [[likely]] {
        pass(Constant<Rows>{}, row);
      } else {
#pragma nounroll
        for (int one = row; one < rows; ++one) pass(Constant<1>{}, one);
      }
      if (last) Out::write(arguments, strips, row, *reinterpret_cast<Out::Tile*>(sums + row));
    }
  }
};

}  // namespace rudajit::host
