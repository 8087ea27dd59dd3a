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
    const bool bundled = arguments.weight.bundled;
    const RowWriter writer(arguments.out);
    Pieces pieces(arguments.out, task);
    // The sources of the next pieces, which are on their way to the cache.
    Source sources[lanes];
    Pieces ahead = pieces;
    for (Source& source : sources) source = fetch_next(arguments, ahead);

    // What no piece fills is decoded too, and dropped.
    Words chunk[plain ? 1 : packed.chunk_words()] = {};
    while (!pieces.done()) {
      RowChunk<Format> decoded;
      if constexpr (!plain) {
        collect(sources, bundled, chunk);
        decoded.open({chunk, chunk_units, bundled});
      }
      for (int lane = 0; lane < lanes && !pieces.done(); ++lane, pieces.advance()) {
        const Source source = sources[lane];
        sources[lane] = fetch_next(arguments, ahead);
        if (source.words == nullptr) {
          arguments.status.set();
          writer.write(pieces.place, pieces.chunk, [](i64) RJ_INLINE { return splat(__builtin_nanf("")); });
          continue;
        }
        if constexpr (plain) decoded.open({reinterpret_cast<const Words*>(source.words), chunk_units, false});
        writer.write(pieces.place, pieces.chunk, [&](i64 i) RJ_INLINE { return decoded.values(plain ? 0 : lane, i); });
      }
    }
  }

 private:
  static constexpr PackedLayout packed = packed_layout<Format>;
  static constexpr bool plain = Format::layout.family == Family::floats;

  struct Source {
    const u32* words;  ///< of the strip's chunk, or of the row's if it is plain; null for a bad index
    unsigned row;      ///< of the strip
    int units;
  };

  /// Calls `body(at, Constant<words>)` for each bundle or lone word of a quantized chunk. `at(row)` is its place.
  template <class Body>
  static RJ_FN void for_each_part(int units, bool bundled, const Body& body) {
    const auto walk = [&](bool bundles) RJ_INLINE {
      const auto parts_of = [&](i64 first, int count) RJ_INLINE {
        const int lone = bundles ? bundled_words<Format>(count) : 0;
        RJ_UNROLL
        for (int i = 0; i < lone; i += bundle_words) {
          body([=](unsigned row) RJ_INLINE { return (first + i) * lanes + bundle_at(row); }, Constant<bundle_words>{});
        }
        RJ_UNROLL
        for (int i = lone; i < count; ++i) {
          body([=](unsigned row) RJ_INLINE { return (first + i) * lanes + row; }, Constant<1>{});
        }
      };
      parts_of(0, packed.unit_at(0));
#pragma clang loop vectorize(disable) unroll(disable)
      for (int u = 0; u < units; ++u) parts_of(packed.unit_at(u), packed.unit_words);
    };
    bundled&& bundled_words<Format>(greater(packed.header_words, packed.unit_words)) != 0 ? walk(true) : walk(false);
  }

  static RJ_FN Source fetch_next(const Arguments& arguments, Pieces& pieces) {
    if (pieces.done()) return {};
    const int row = arguments.indices.at(pieces.place.matrix, pieces.place.row, arguments.weight.rows);
    const int chunk = pieces.chunk;
    pieces.advance();
    if (row < 0) return {};
    const StripChunk all = chunk_of<Format>(arguments.weight, row / lanes, chunk);
    Source source{reinterpret_cast<const u32*>(all.words), static_cast<unsigned>(row) % lanes, all.units};
    if constexpr (plain) {
      source.words += source.row * packed.unit_at(source.units);
      prefetch(source.words, 4 * packed.unit_at(source.units));
    } else {
      for_each_part(all.units, all.bundled,
                    [&](auto at, int) RJ_INLINE { __builtin_prefetch(source.words + at(source.row)); });
    }
    return source;
  }

  static RJ_FN void collect(const Source (&sources)[lanes], bool bundled, Words* chunk) {
#pragma nounroll
    for (int lane = 0; lane < lanes; ++lane) {
      const Source source = sources[lane];
      if (source.words == nullptr) continue;
      for_each_part(source.units, bundled, [&](auto at, auto words) RJ_INLINE {
        __builtin_memcpy(reinterpret_cast<u32*>(chunk) + at(lane), source.words + at(source.row), 4 * words);
      });
    }
  }
};

}  // namespace rudajit::host
