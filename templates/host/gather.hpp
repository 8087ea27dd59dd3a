// Chosen rows of a packed weight to an array of any type and strides.
#pragma once

#include "host/row_chunk.hpp"
#include "host/row_writer.hpp"

namespace rudajit::host {

/// As many quantized pieces as a strip has rows are copied into one packed chunk, and decoded as a strip's would be.
template <class Format>
class Gather {
 public:
  using Arguments = GatherArguments;

  static void run(const Arguments& given, i64 task, void* /*scratch*/) {
    const Arguments arguments = given;
    const RowWriter writer(arguments.out);
    Pieces pieces(arguments.out, task);
    // The sources of the next pieces, which are on their way to the cache.
    Source sources[lanes];
    Pieces ahead = pieces;
    for (Source& source : sources) source = fetch_next(arguments, ahead);

    while (!pieces.done()) {
      RowChunk<Format> decoded;
      if constexpr (!plain) {
        Words chunk[packed.chunk_words()];
        collect(sources, chunk);
        decoded.open(chunk, chunk_units);
      }
      for (int lane = 0; lane < lanes && !pieces.done(); ++lane, pieces.advance()) {
        const Source source = sources[lane];
        sources[lane] = fetch_next(arguments, ahead);
        if (source.count == 0) {
          arguments.status.set();
          writer.write(pieces.place, pieces.chunk, [](i64) RJ_INLINE { return splat(__builtin_nanf("")); });
          continue;
        }
        if constexpr (plain) decoded.open(reinterpret_cast<const Words*>(source.words), chunk_units);
        writer.write(pieces.place, pieces.chunk, [&](i64 i) RJ_INLINE { return decoded.values(plain ? 0 : lane, i); });
      }
    }
  }

 private:
  static constexpr PackedLayout packed = packed_layout<Format>;
  static constexpr bool plain = Format::layout.family == Family::floats;
  static constexpr int word_stride = plain ? 1 : lanes;

  /// A piece's packed words; none for a bad index.
  struct Source {
    const u32* words;
    int count;
  };

  static RJ_FN Source fetch_next(const Arguments& arguments, Pieces& pieces) {
    if (pieces.done()) return {};
    const int row = arguments.indices.at(pieces.place.matrix, pieces.place.row, arguments.weight.rows);
    const int chunk = pieces.chunk;
    pieces.advance();
    if (row < 0) return {};
    const int count = packed.unit_at(arguments.weight.units_of(chunk));
    const u32* words = reinterpret_cast<const u32*>(chunk_of<Format>(arguments.weight, row / lanes, chunk)) +
                       row % lanes * (plain ? count : 1);
    prefetch(words, 4 * count * word_stride);
    return {words, count};
  }

  static RJ_FN void collect(const Source (&sources)[lanes], Words* chunk) {
#pragma nounroll
    for (int lane = 0; lane < lanes; ++lane) {
      const Source source = sources[lane];
      u32* to = reinterpret_cast<u32*>(chunk) + lane;
#pragma clang loop vectorize(disable) unroll_count(4)
      for (i64 i = 0; i < source.count; ++i) to[i * lanes] = source.words[i * lanes];
#pragma clang loop vectorize(disable)
      for (i64 i = source.count; i < packed.chunk_words(); ++i) to[i * lanes] = 0;
    }
  }
};

}  // namespace rudajit::host
