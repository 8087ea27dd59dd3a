// Arrays whose columns lie in one piece go through a band of rows, so that each of their cache lines is met once.
#pragma once

#include "host/arguments.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

/// Element j of row i of `from` becomes element i of row j of `to`. Strides are in bytes.
template <int Size, int Side = vector_bytes / Size>
RJ_FN void turn(const u8* from, i64 from_stride, u8* to, i64 to_stride, int rows, int columns) {
  using Row = typename Square<Size, Side>::Row;
  if (rows < Side || columns < Side) {
    for (i64 i = 0; i < rows; ++i) {
#pragma nounroll
      for (i64 j = 0; j < columns; ++j)
        __builtin_memcpy(to + j * to_stride + i * Size, from + i * from_stride + j * Size, Size);
    }
    return;
  }
  for (int row = 0; row < rows; row += Side) {
    for (int column = 0; column < columns; column += Side) {
      // The last squares overlap their neighbours.
      const i64 top = lesser(row, rows - Side);
      const i64 left = lesser(column, columns - Side);
      const u8* source = from + top * from_stride + left * Size;
      u8* target = to + left * to_stride + top * Size;
      Square<Size, Side>::transpose([&](int i) RJ_INLINE { return load<Row>(source + i * from_stride); },
                                    [&](int j, Row turned) RJ_INLINE { store(target + j * to_stride, turned); });
    }
  }
}

/// A chunk of each of as many rows as a cache line has elements.
template <class Type>
class Band {
 public:
  static constexpr int size = sizeof(typename Type::Storage);
  static constexpr int most_rows = line_bytes / size;

  [[nodiscard]] RJ_FN const u8* row(i64 index) const { return rows_[index]; }

  /// `corner` is the first element, and has a row stride of 1.
  __attribute__((noinline)) void read(const Matrix& corner, int rows, int columns) {
    turn<size>(static_cast<const u8*>(corner.data), corner.column_stride * size, rows_[0], sizeof rows_[0], columns,
               rows);
  }

 private:
  alignas(line_bytes) u8 rows_[most_rows][chunk_values * size + line_bytes];
};

/// A chunk of a strip's rows, of any type, on their way to a transposed array.
class StripBand {
 public:
  [[nodiscard]] RJ_FN Output in_place_of(Output out) {
    out.stack.first = {values_, chunk_values, 1, out.stack.first.element};
    out.streams = false;
    return out;
  }

  /// The row of that output whose chunk lies at the start of this row of the band.
  static RJ_FN int place_of(int row, int chunk) { return row - chunk; }

  /// `top` is the first of the rows.
  __attribute__((noinline)) void write(const Matrix& top, int chunk, int rows, int columns) const {
    u8* corner = address_of(top, chunk * chunk_values);
    const i64 stride = top.column_stride * size_of(top.element);
    for (int i = 0; i < columns; ++i) __builtin_prefetch(corner + (i + chunk_values / 4) * stride, 1, 2);
    if (top.element == Element::float32) {
      turn<4>(values_, chunk_values * 4, corner, stride, rows, columns);
    } else {
      turn<2, greater(lanes, 8)>(values_, chunk_values * 2, corner, stride, rows, columns);
    }
  }

 private:
  alignas(line_bytes) u8 values_[lanes * chunk_values * sizeof(float)];
};

}  // namespace rudajit::host
