// One chunk of one strip, row by row. After `open`, `values(row, i)` gives vector i of a row's weights.
#pragma once

#include "host/chunk.hpp"

namespace rudajit::host {

template <class Format>
class PlainRows {
 public:
  RJ_FN void open(StripChunk chunk) {
    first_ = reinterpret_cast<const u8*>(chunk.words);
    row_bytes_ = i64{4} * packed_layout<Format>.unit_at(chunk.units);
  }

  [[nodiscard]] RJ_FN const u8* row(i64 index) const { return first_ + index * row_bytes_; }
  [[nodiscard]] RJ_FN Words words(i64 index, i64 i) const { return load<Words>(row(index) + i * vector_bytes); }

  [[nodiscard]] RJ_FN Floats values(i64 index, i64 i) const {
    using Stored = Vector<Choose<Format::layout.bytes == 4, u32, u16>, lanes>;
    return decode_floats<Format::layout.encoding>(convert<Words>(load<Stored>(row(index) + i * sizeof(Stored))));
  }

 private:
  const u8* first_;
  i64 row_bytes_;
};

/// Levels are transposed while they are bytes, which takes a quarter of the shuffles that floats would.
template <class Format>
class QuantizedRows {
 public:
  RJ_FN void open(StripChunk chunk) {
    constexpr int offset = -level_range<Format>().least;
    constexpr int step_units = divide_up(lanes, unit_quads);
    constexpr int step_squares = divide_up(unit_quads, lanes);
    scales_.decode(chunk);
    Codes<Format, offset> codes;
    codes.open(chunk);
#pragma nounroll
    for (int step = 0; step * step_units < chunk.units; ++step) {
      Words squares[step_squares][lanes];
      RJ_UNROLL
      for (int u = 0; u < step_units; ++u) {
        const auto unit = codes.unit(lesser(step * step_units + u, chunk.units - 1));
        RJ_UNROLL
        for (int q = 0; q < unit_quads; ++q) {
          squares[q / lanes][(u * unit_quads + q) % lanes] = as<Words>(as<Bytes>(unit.quad(q)) - u8{offset});
        }
      }
      RJ_UNROLL
      for (int s = 0; s < step_squares; ++s) {
        transpose(squares[s]);
        RJ_UNROLL
        for (int row = 0; row < lanes; ++row) levels_[row][step * step_squares + s] = squares[s][row];
      }
    }
  }

  [[nodiscard]] RJ_FN Floats values(i64 row, u64 i) const {
    static_assert(Format::layout.group % lanes == 0);
    const u64 group = i / (Format::layout.group / lanes);
    const auto of_row = [&](const Floats* groups) RJ_INLINE {
      return broadcast<float>(reinterpret_cast<const float*>(groups + group) + row);
    };
    const auto levels = load<Vector<i8, lanes>>(reinterpret_cast<const i8*>(levels_[row]) + i * lanes);
    const Floats scaled = convert<Floats>(convert<Ints>(levels)) * of_row(scales_.scale);
    return Scales<Format>::has_minimum ? scaled + of_row(scales_.minimum) : scaled;
  }

 private:
  Scales<Format> scales_;
  Words levels_[lanes][chunk_values / vector_bytes];
};

template <class Format>
using RowChunk = Choose<Format::layout.family == Family::floats, PlainRows<Format>, QuantizedRows<Format>>;

}  // namespace rudajit::host
