// File blocks to steps (step_layout.hpp). A warp writes one step, each lane its own record.
#pragma once

#include "common/block.hpp"
#include "cuda/arguments.hpp"
#include "cuda/ptx.cuh"

namespace rudajit::cuda {

/// A lane's span of one row in the file. All that lies past the matrix's edges reads as 0.
template <class Format, bool BigEndian>
struct FileSpan {
  static constexpr Layout format = Format::layout;

  RJ_FN FileSpan(const PackArguments& arguments, int row, int column)
      : span(column / span_values % 4),
        values(row < arguments.weight.rows ? arguments.weight.width - column : 0),
        first(column % format.values),
        block(arguments.blocks +
              (i64{row} * (arguments.weight.width / format.values) + column / format.values) * format.bytes) {}

  template <class Location>
  [[nodiscard]] RJ_FN u32 read(const Location& location) const {
    return values > 0 ? Block<Format, BigEndian>{block}.read(location) : 0;
  }

  /// Where the lane's value j lies, from the start of `block`.
  [[nodiscard]] RJ_FN int position(int j) const { return first + column_of(span, j) % span_values; }

  [[nodiscard]] RJ_FN u32 code(int j) const {
    if constexpr (format.family == Family::floats) {
      return position(j) < values ? Block<Format, BigEndian>{block + position(j) * format.bytes}.code(0) : 0;
    } else {
      return read(Format::code(position(j)));
    }
  }

  int span;
  int values;  ///< from the span's start to the row's end
  int first;   ///< within the block
  const u8* block;
};

/// Appends bits, and hands each finished byte to `place`.
template <class Place>
struct BitWriter {
  Place place;
  u64 pending = 0;
  int pending_bits = 0;
  int written = 0;

  RJ_FN void put(u32 value, int width) {
    pending |= u64{value} << pending_bits;
    RJ_LOOP
    for (pending_bits += width; pending_bits >= 8; pending_bits -= 8, pending >>= 8) {
      *place(written++) = static_cast<u8>(pending);
    }
  }

  RJ_FN void finish() { put(0, 7); }
};

template <class Format, bool BigEndian>
struct Pack {
  using Arguments = PackArguments;
  using Span = FileSpan<Format, BigEndian>;
  static constexpr int threads = step_kernel_warps * warp_size;
  static constexpr int blocks_per_sm = 1;
  static constexpr Layout format = Format::layout;
  static constexpr StepLayout layout{format};

  template <int Width, class Writer>
  static RJ_FN void put_plane(Writer& writer, const Span& span, int shift) {
    constexpr StepLayout step_layout = layout;
    constexpr int per_byte = 8 / Width;
    RJ_LOOP
    for (int i = 0; i < span_values; ++i) {
      const int place = i / (4 * per_byte) * per_byte + i % per_byte;
      const int quad = shift == 0 ? place : step_layout.high_place_of(place);
      writer.put((span.code(4 * quad + step_layout.byte_of(i / per_byte % 4)) >> shift) & ((1U << Width) - 1), Width);
    }
  }

  template <class Writer>
  static RJ_FN void put_words(Writer& writer, const Span& span) {
    if constexpr (format.family == Family::affine) {
      put_plane<layout.low_bits>(writer, span, 0);
      constexpr int high_bits = format.code_bits - layout.low_bits;
      if constexpr (high_bits != 0) put_plane<high_bits>(writer, span, layout.low_bits);
    } else if constexpr (layout.row_words != 0) {
      RJ_LOOP
      for (int i = 0; i < span_values; ++i) {
        if constexpr (format.family == Family::grid) {
          const int j = span.position(i % layout.entries * format.entry_values + i / layout.entries);
          writer.put((span.read(Format::flips(j / 8)) >> j % 8) & 1, 1);
        } else {
          writer.put(format.family == Family::table ? stored_table_code(span.code(i)) : span.code(i), format.code_bits);
        }
      }
    }
  }

  /// Digit d of byte b in word w is value 4 (5w + d) + b of the two spans end to end; the last byte has 60 to 63.
  template <class Writer, class SpanOf>
  static RJ_FN void put_trits(Writer& writer, const SpanOf& span_of) {
    RJ_LOOP
    for (int byte = 0; byte <= 4 * trit_words; ++byte) {
      u32 number = 0;
      RJ_LOOP
      for (int digit = 0; digit < 5; ++digit) {
        const int value = byte < 4 * trit_words ? 4 * (byte / 4 * 5 + digit) + byte % 4 : 60 + digit % 4;
        number = 3 * number + span_of(value / span_values).code(value % span_values);
      }
      writer.put(divide_up(number * 256, 243), 8);
    }
  }

  template <class Writer>
  static RJ_FN void put_small_fields(Writer& writer, const Span& span) {
    const auto put_all = [&](int count, int values_each, const auto& locate) {
      RJ_LOOP
      for (int i = 0; i < count; ++i) {
        const auto location = locate(span.position(i * values_each) / values_each);
        writer.put(span.read(location), location.width);
      }
    };
    if constexpr (format.family == Family::grid) {
      put_all(layout.entries, format.entry_values, [](int i) { return Format::entry(i); });
      put_all(layout.flips, format.flip_span, [](int i) { return Format::flips(i); });
    }
    if constexpr (format.subscale_bits != 0)
      put_all(layout.groups, format.group, [](int g) { return Format::subscale(g); });
    if constexpr (format.subminimum_bits != 0) {
      put_all(layout.groups, format.group, [](int g) { return Format::subminimum(g); });
    }
  }

  template <class Writer>
  static RJ_FN void put_scales(Writer& writer, const Span& span) {
    constexpr int width = bits_of(format.encoding);
    for (int i = 0; i < layout.scales_per_span; ++i) {
      writer.put(span.read(Format::scale(span.position(i * format.scale_span) / format.scale_span)), width);
    }
    if constexpr (format.minimum_sign != 0) writer.put(span.read(Format::minimum()), width);
  }

  static RJ_FN void run(const Arguments& arguments) {
    constexpr StepLayout step_layout = layout;
    const int steps = arguments.weight.steps();
    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const i64 index = i64{blockIdx.x} * step_kernel_warps + threadIdx.x / warp_size;
    if (index >= i64{arguments.weight.tiles()} * steps) return;
    const int row = static_cast<int>(index / steps) * tile_rows + lane / 4 * 2;
    const int column = static_cast<int>(index % steps) * step_columns + lane % 4 * span_values;
    const auto span_of = [&](int half) { return Span(arguments, row + half, column); };
    u8* step = arguments.weight.data + index * layout.bytes;

    const auto in_record = [&](int byte) { return step + step_layout.record_offset(lane, byte); };
    BitWriter<decltype(in_record)> record{in_record};
    if constexpr (format.family == Family::base3) put_trits(record, span_of);
    RJ_LOOP
    for (int half = 0; half < 2; ++half) put_words(record, span_of(half));
    RJ_LOOP
    for (int half = 0; half < 2; ++half) put_small_fields(record, span_of(half));
    record.finish();

    if constexpr (format.family != Family::floats) {
      if (lane % layout.spans_per_scale != 0) return;
      const auto in_entry = [&](int byte) { return step + step_layout.scale_offset(lane) + byte; };
      BitWriter<decltype(in_entry)> entry{in_entry};
      for (int half = 0; half < 2; ++half) put_scales(entry, span_of(half));
    }
  }
};

}  // namespace rudajit::cuda
