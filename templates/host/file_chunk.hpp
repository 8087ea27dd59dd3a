// What packing and unpacking share: the file's side of a strip's chunk.
#pragma once

#include "host/arguments.hpp"
#include "host/simd.hpp"

namespace rudajit::host {

/// One block of each lane, as a location reads it.
struct LaneBlocks {
  const Words* file;
  unsigned first;

  RJ_FN Words operator[](unsigned offset) const {
    return (file[(first + offset) / 4] >> (first + offset) % 4 * 8) & 255U;
  }
};

/// Plain values between the file's byte order and ours, either way.
template <class Format, bool BigEndian>
RJ_FN Words reorder_bytes(Words words) {
  Words reordered{};
  RJ_UNROLL
  for (unsigned at = 0; at < 4; at += Format::layout.bytes) {
    reordered |= Format::code(0).template read<BigEndian>(LaneBlocks{&words, at}) << 8 * at;
  }
  return BigEndian ? reordered : words;
}

__attribute__((noinline)) inline Words load_short(const u8* from, int bytes) {
  Words words{};
  if (bytes > 0) __builtin_memcpy(&words, from, bytes);
  return words;
}

/// What lies past `bytes` reads as zero.
RJ_FN Words load_first(const u8* from, int bytes) {
  return bytes >= vector_bytes ? load<Words>(from) : load_short(from, bytes);
}

/// One chunk of one strip, in the file and packed.
struct ChunkPlace {
  u8* file;
  i64 row_bytes;
  int rows;
  int bytes;  ///< of a row in the file
  Words* packed;
  int units;
  bool bundled;
};

template <class Format, class Body>
RJ_FN void for_each_chunk(const PackArguments& arguments, i64 task, const Body& body) {
  const PackedMatrix weight = arguments.weight;
  const i64 end = lesser((task + 1) * arguments.strips_per_task, arguments.matrices * weight.strips);
  for (i64 strip = task * arguments.strips_per_task; strip < end; ++strip) {
    const int row = static_cast<int>(strip % weight.strips) * lanes;
    u8* file = arguments.blocks + (strip / weight.strips * weight.rows + row) * arguments.row_bytes;
    auto* packed = reinterpret_cast<Words*>(weight.data + strip * weight.strip_bytes);
    for (int chunk = 0; chunk < weight.chunks(); ++chunk) {
      const int bytes = weight.values_of(chunk) / Format::layout.values * Format::layout.bytes;
      body(ChunkPlace{file, arguments.row_bytes, lesser(lanes, weight.rows - row), bytes, packed,
                      weight.units_of(chunk), weight.bundled});
      file += bytes;
      packed += packed_layout<Format>.chunk_words();
    }
  }
}

}  // namespace rudajit::host
