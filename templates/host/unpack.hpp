// Packed strips back to file blocks. As in packing, the rows of a strip go through every step together.
#pragma once

#include "common/block_writer.hpp"
#include "host/chunk.hpp"
#include "host/file_chunk.hpp"

namespace rudajit::host {

/// The fields of one block of each row of a quantized chunk, as write_block() asks for them.
template <class Format>
class PackedFields {
 public:
  explicit RJ_FN PackedFields(StripChunk chunk) : chunk_(chunk.words) {
    reorder_words<Format, packed.header_words>(chunk.words, chunk.bundled, header_);
    if constexpr (layout.family != Family::grid) {
      Codes<Format, layout.zero> codes;
      codes.open(chunk);
      for (int u = 0; u < chunk.units; ++u) {
        const auto unit = codes.unit(u);
        RJ_UNROLL
        for (int q = 0; q < unit_quads; ++q) quads_[u * unit_quads + q] = unit.code_quad(q);
      }
    }
  }

  [[nodiscard]] RJ_FN Words code(unsigned j) const {
    return (quads_[(block * layout.values + j) / 4] >> j % 4 * 8) & 255U;
  }
  [[nodiscard]] RJ_FN Words scale(int i) const { return field(packed.scales, i); }
  [[nodiscard]] RJ_FN Words minimum() const { return field(packed.minima, 0); }
  [[nodiscard]] RJ_FN Words subscale(int g) const { return field(packed.subscales, g); }
  [[nodiscard]] RJ_FN Words subminimum(int g) const { return field(packed.subminima, g); }

  [[nodiscard]] RJ_FN Words entry(int i) const {
    const int unit = i / (4 * packed.index_words);
    const int word = i / 4 % packed.index_words;
    Words entry = (chunk_[packed.unit_at(unit) + word] >> i % 4 * 8) & 255U;
    for (int plane = 0; plane < layout.entry_bits - 8; ++plane) {
      entry |= ((chunk_[packed.high_bits_at(plane, word)] >> (i % 4 * 8 + unit)) & 1U) << (8 + plane);
    }
    return entry;
  }

  [[nodiscard]] RJ_FN Words flips(int i) const {
    if constexpr (layout.flip_span > 1) return field(packed.flips, i);
    const Words two_quads = chunk_[packed.unit_at(i / 4) + packed.index_words] >> i % 4 * 2;
    Words flips{};
    RJ_UNROLL
    for (int j = 0; j < 8; ++j) flips |= ((two_quads >> (j % 4 * 8 + j / 4)) & 1U) << j;
    return flips;
  }

  int block = 0;  ///< of the chunk

 private:
  static constexpr Layout layout = Format::layout;
  static constexpr PackedLayout packed = packed_layout<Format>;

  [[nodiscard]] RJ_FN Words field(HeaderFields fields, int index) const {
    return header_field(header_, fields, block * (fields.count * layout.values / chunk_values) + index);
  }

  const Words* chunk_;
  Words header_[packed.header_words];
  Words quads_[chunk_values / 4];
};

template <class Format, bool BigEndian>
class Unpack {
 public:
  using Arguments = PackArguments;

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    for_each_chunk<Format>(arguments, task, [](const ChunkPlace& place) RJ_INLINE {
      if constexpr (layout.family == Family::floats) {
        unpack_plain(place);
      } else {
        unpack_quantized(place);
      }
    });
  }

 private:
  static constexpr Layout layout = Format::layout;

  static RJ_FN void store_first(u8* to, int bytes, Words words) {
    if (bytes >= vector_bytes) {
      store(to, words);
    } else {
      __builtin_memcpy(to, &words, bytes);
    }
  }

  static RJ_FN void unpack_plain(const ChunkPlace& place) {
    for (int row = 0; row < place.rows; ++row) {
      const Words* from = place.packed + row * packed_layout<Format>.unit_at(place.units) / lanes;
      for (int at = 0; at < place.bytes; at += vector_bytes) {
        store_first(place.file + row * place.row_bytes + at, place.bytes - at,
                    reorder_bytes<Format, BigEndian>(*from++));
      }
    }
  }

  static RJ_FN void unpack_quantized(const ChunkPlace& place) {
    Words bytes[round_up(chunk_values / layout.values * layout.bytes, vector_bytes)];
    PackedFields<Format> fields({place.packed, place.units, place.bundled});
    for (; fields.block * layout.bytes < place.bytes; ++fields.block) {
      write_block<Format, BigEndian>(bytes + fields.block * layout.bytes, fields);
    }
    for (int at = place.bytes; at % vector_bytes != 0; ++at) bytes[at] = Words{};

    for (int at = 0; at < place.bytes; at += vector_bytes) {
      Words square[lanes];
      RJ_UNROLL
      for (int i = 0; i < lanes; ++i) {
        const Words* four = bytes + at + 4 * i;
        square[i] = four[0] | four[1] << 8 | four[2] << 16 | four[3] << 24;
      }
      transpose(square);
#pragma nounroll
      for (int row = 0; row < place.rows; ++row) {
        store_first(place.file + row * place.row_bytes + at, place.bytes - at, square[row]);
      }
    }
    for (int row = 0; row < place.rows; ++row) {
      for (int at = 0; at < place.bytes; at += layout.bytes) {
        write_sums<Format, BigEndian>(place.file + row * place.row_bytes + at);
      }
    }
  }
};

}  // namespace rudajit::host
