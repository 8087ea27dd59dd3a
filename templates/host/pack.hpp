// File blocks to packed strips. The rows of a strip go through every step together, one in each lane.
#pragma once

#include "host/file_chunk.hpp"
#include "host/strip_chunk.hpp"

namespace rudajit::host {

template <class Format, bool BigEndian>
class ChunkPacker {
 public:
  static constexpr Layout layout = Format::layout;
  static constexpr PackedLayout packed = packed_layout<Format>;
  static constexpr int file_bytes = chunk_values / layout.values * layout.bytes;

  /// Missing rows and bytes count as zero, which makes zero scales.
  explicit RJ_FN ChunkPacker(const ChunkPlace& place) {
    for (int at = 0; at < file_bytes; at += vector_bytes) {
      Words square[lanes];
      RJ_UNROLL
      for (int row = 0; row < lanes; ++row) {
        square[row] =
            row < place.rows ? load_first(place.file + row * place.row_bytes + at, place.bytes - at) : Words{};
      }
      transpose(square);
      __builtin_memcpy(&file_[at / 4], square, sizeof square);
    }
  }

  RJ_FN void write(const ChunkPlace& place) {
    put_header();
    if constexpr (layout.family == Family::grid) {
      put_grid();
    } else if constexpr (layout.family == Family::base3) {
      put_trits();
    } else {
      put_planes(place.units);
    }
    reorder_words<Format, packed.header_words>(words_, place.bundled, words_);
#pragma nounroll
    for (int u = 0; place.bundled && u < place.units; ++u) {
      reorder_words<Format, packed.unit_words>(words_ + packed.unit_at(u), true, words_ + packed.unit_at(u));
    }
    __builtin_memcpy(place.packed, words_, packed.unit_at(place.units) * sizeof(Words));
  }

 private:
  /// Field `index` of a kind that has one for every `span` values of the chunk.
  template <class Locate>
  [[nodiscard]] RJ_FN Words field(unsigned index, int span, const Locate& locate) const {
    const unsigned per_block = layout.values / span;
    return locate(index % per_block).template read<BigEndian>(LaneBlocks{file_, index / per_block * layout.bytes});
  }

  [[nodiscard]] RJ_FN Words code(int j) const { return field(j, 1, Format::code); }

  RJ_FN void put(unsigned bit, Words value) { words_[bit / 32] |= value << bit % 32; }

  template <class Locate>
  RJ_FN void put_fields(HeaderFields fields, const Locate& locate) {
#pragma nounroll
    for (int i = 0; i < fields.count; ++i) {
      const Words value = field(i, chunk_values / fields.count, locate);
      const int room = 32 - fields.at(i) % 32;
      put(fields.at(i), value);
      if (room < fields.bits) put(fields.at(i) + room, value >> room);
    }
  }

  RJ_FN void put_header() {
    put_fields(packed.scales, Format::scale);
    if constexpr (packed.flips.count != 0) put_fields(packed.flips, Format::flips);
    if constexpr (packed.minima.count != 0) put_fields(packed.minima, [](int) { return Format::minimum(); });
    if constexpr (packed.subscales.count != 0) put_fields(packed.subscales, Format::subscale);
    if constexpr (packed.subminima.count != 0) put_fields(packed.subminima, Format::subminimum);
  }

  /// Four fields from `first` on, one in each byte.
  template <class Field>
  static RJ_FN Words quad_of(int first, const Field& field) {
    return field(first) | field(first + 1) << 8 | field(first + 2) << 16 | field(first + 3) << 24;
  }

  [[nodiscard]] RJ_FN Words code_quad(int quad) const {
    return quad_of(4 * quad, [this](int j) RJ_INLINE { return code(j); });
  }

  RJ_FN void put_planes(int units) {
#pragma nounroll
    for (int quad = 0; quad < units * unit_quads; ++quad) {
      const Words codes = code_quad(quad);
      static_for<layout.code_bits>([&](auto bit) RJ_INLINE {
        constexpr Plane plane = Plane::holding(bit, layout.code_bits);
        if constexpr (plane.low_bit == bit) {
          put(32 * (packed.unit_at(quad / unit_quads) + plane.word(quad % unit_quads)) + plane.shift(quad % unit_quads),
              (codes >> plane.low_bit) & in_each_byte((1U << plane.width) - 1));
        }
      });
    }
  }

  RJ_FN void put_grid() {
    constexpr int unit_entries = 4 * packed.index_words;
#pragma nounroll
    for (int i = 0; i < chunk_values / layout.entry_values; ++i) {
      const Words entry = field(i, layout.entry_values, Format::entry);
      const int unit = i / unit_entries;
      put(32 * packed.unit_at(unit) + i % unit_entries * 8, entry & 255U);
      for (int plane = 0; plane < layout.entry_bits - 8; ++plane) {
        put(32 * packed.high_bits_at(plane, 0) + i % unit_entries * 8 + unit, (entry >> (8 + plane)) & 1U);
      }
    }
    if constexpr (layout.flip_span == 1) {
#pragma nounroll
      for (int quad = 0; quad < chunk_values / 4; ++quad) {
        const Words flips = field(quad / 2, 8, Format::flips) >> quad % 2 * 4;
        put(32 * (packed.unit_at(quad / unit_quads) + packed.index_words) + quad % unit_quads,
            quad_of(0, [&](int j) RJ_INLINE { return (flips >> j) & 1U; }));
      }
    }
  }

  /// A byte is the fraction of 256 whose leading base-3 digits are those of five successive quads.
  RJ_FN void put_trits() {
#pragma nounroll
    for (int word = 0; word < packed.shared_words; ++word) {
      Words numbers{};
#pragma nounroll
      for (int quad = word * trits_per_byte; quad < (word + 1) * trits_per_byte; ++quad) {
        numbers = numbers * 3 + (quad < chunk_values / 4 ? code_quad(quad) : Words{});
      }
      words_[packed.header_words + word] =
          quad_of(0, [&](int j) RJ_INLINE { return divide_up(((numbers >> 8 * j) & 255U) * 256, 243U); });
    }
  }

  Words file_[round_up(file_bytes, vector_bytes) / 4];
  Words words_[packed.chunk_words()] = {};
};

template <class Format, bool BigEndian>
struct Pack {
  using Arguments = PackArguments;

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    for_each_chunk<Format>(arguments, task, [](const ChunkPlace& place) RJ_INLINE {
      if constexpr (Format::layout.family == Family::floats) {
        Words* to = place.packed;
        for (int row = 0; row < lanes; ++row) {
          const int bytes = row < place.rows ? place.bytes : 0;
          for (int at = 0; at < 4 * packed_layout<Format>.unit_at(place.units); at += vector_bytes) {
            *to++ = reorder_bytes<Format, BigEndian>(load_first(place.file + row * place.row_bytes + at, bytes - at));
          }
        }
      } else {
        ChunkPacker<Format, BigEndian>(place).write(place);
      }
    });
  }
};

}  // namespace rudajit::host
