// Steps (step_layout.hpp) back to file blocks. A thread builds one block in shared memory.
#pragma once

#include "common/block_writer.hpp"
#include "cuda/arguments.hpp"
#include "cuda/ptx.cuh"

namespace rudajit::cuda {

/// The fields of one file block, from wherever pack.cuh put them.
template <class Format>
struct PackedFields {
  static constexpr Layout format = Format::layout;
  static constexpr StepLayout layout{format};

  const u8* tile;
  int row;    ///< within the tile
  int first;  ///< column

  /// The span that holds one of the block's values.
  struct Span {
    const u8* step;
    int lane;
    int half;
    int value;  ///< its number in the lane's order

    [[nodiscard]] RJ_FN u32 bits(int start, int width) const {
      constexpr StepLayout step_layout = layout;
      u64 gathered = 0;
      RJ_LOOP
      for (int byte = (start + width - 1) / 8; byte >= start / 8; --byte) {
        gathered = gathered << 8 | step[step_layout.record_offset(lane, byte)];
      }
      return static_cast<u32>((gathered >> start % 8) & ((u64{1} << width) - 1));
    }

    /// Field `index` of those that start `offset` bits into the row's words.
    [[nodiscard]] RJ_FN u32 in_words(int offset, int index, int width) const {
      return bits(half * 32 * layout.row_words + offset + index * width, width);
    }

    [[nodiscard]] RJ_FN u32 in_plane(int offset, int width) const {
      constexpr StepLayout step_layout = layout;
      const int per_byte = 8 / width;
      const int place = offset == 0 ? value / 4 : step_layout.high_place_of(value / 4);
      const int byte = place / per_byte * 4 + step_layout.byte_of(value % 4);
      return in_words(offset, byte * per_byte + place % per_byte, width);
    }

    [[nodiscard]] RJ_FN u32 in_scales(int index) const {
      constexpr StepLayout step_layout = layout;
      constexpr int bytes = bits_of(format.encoding) / 8;
      const int offset = step_layout.scale_offset(lane) + half * layout.scale_entry_bytes / 2 + index * bytes;
      return Integer<bytes>{offset}.template read<false>(step);
    }
  };

  [[nodiscard]] RJ_FN Span span_of(int j) const {
    const int column = first + j;
    const int span = column / span_values % 4;
    return {tile + i64{column / step_columns} * layout.bytes, row / 2 * 4 + span, row % 2,
            column_of(span, column % span_values) % span_values};
  }

  /// Field `index` of a kind of which there is one for every `values_each`.
  [[nodiscard]] RJ_FN u32 small_field(int start, int index, int values_each, int width) const {
    const Span span = span_of(index * values_each);
    return span.bits(layout.small_start + span.half * layout.small_bits + start + span.value / values_each * width,
                     width);
  }

  [[nodiscard]] RJ_FN u32 code(int j) const {
    const Span span = span_of(j);
    if constexpr (format.family == Family::affine) {
      constexpr int high_bits = format.code_bits - layout.low_bits;
      u32 code = span.in_plane(0, layout.low_bits);
      if constexpr (high_bits != 0) code |= span.in_plane(span_values * layout.low_bits, high_bits) << layout.low_bits;
      return code;
    } else if constexpr (format.family == Family::base3) {
      const int value = span.half * span_values + span.value;
      const bool last = value / 20 == trit_words;
      const auto byte = static_cast<u8>(span.bits(8 * (value / 20 * 4 + (last ? 0 : value % 4)), 8));
      return Trit{0, last ? value % 4 : value / 4 % 5}.read<false>(&byte);
    } else {
      const u32 stored = span.in_words(0, span.value, format.code_bits);
      return format.family == Family::table ? (stored << 1 & 15) | stored >> 3 : stored;
    }
  }

  [[nodiscard]] RJ_FN u32 flips(int i) const {
    if constexpr (format.flip_span == 1) {
      u32 flips = 0;
      RJ_LOOP
      for (int bit = 0; bit < 8; ++bit) {
        const Span span = span_of(8 * i + bit);
        const int index = span.value % format.entry_values * layout.entries + span.value / format.entry_values;
        flips |= span.in_words(0, index, 1) << bit;
      }
      return flips;
    } else {
      return small_field(layout.flips_start, i, format.flip_span, 1);
    }
  }

  [[nodiscard]] RJ_FN u32 entry(int i) const { return small_field(0, i, format.entry_values, format.entry_bits); }

  [[nodiscard]] RJ_FN u32 subscale(int g) const {
    return small_field(layout.subscales_start, g, format.group, format.subscale_bits);
  }

  [[nodiscard]] RJ_FN u32 subminimum(int g) const {
    return small_field(layout.subminima_start, g, format.group, format.subminimum_bits);
  }

  [[nodiscard]] RJ_FN u32 scale(int i) const {
    const Span span = span_of(i * format.scale_span);
    return span.in_scales(span.value / format.scale_span);
  }

  [[nodiscard]] RJ_FN u32 minimum() const { return span_of(0).in_scales(layout.scales_per_span); }
};

template <class Format, bool BigEndian>
struct Unpack {
  using Arguments = UnpackArguments;
  using Fields = PackedFields<Format>;
  static constexpr int threads = unpack_threads;
  static constexpr int blocks_per_sm = 1;
  static constexpr Layout format = Format::layout;

  static RJ_FN void run(const Arguments& arguments) {
    const PackedMatrix& weight = arguments.weight;
    u8* staged = ptx::shared_memory();
    const i64 first = i64{blockIdx.x} * threads;
    const int count = static_cast<int>(lesser<i64>(threads, arguments.count - first));
    if (static_cast<int>(threadIdx.x) < count) {
      const int row_blocks = weight.width / format.values;
      const i64 block = first + threadIdx.x;
      const int row = static_cast<int>(block / row_blocks % weight.rows);
      const i64 tile = block / row_blocks / weight.rows * weight.tiles() + row / tile_rows;
      u8* own = staged + threadIdx.x * format.bytes;
      write_block<Format, BigEndian>(own,
                                     Fields{weight.data + tile * weight.steps() * Fields::layout.bytes, row % tile_rows,
                                            static_cast<int>(block % row_blocks) * format.values});
      write_sums<Format, BigEndian>(own);
    }
    ptx::sync_block();
    for (int i = static_cast<int>(threadIdx.x); i < count * format.bytes; i += threads) {
      arguments.blocks[first * format.bytes + i] = staged[i];
    }
  }
};

}  // namespace rudajit::cuda
