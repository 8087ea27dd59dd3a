// Arrays whose columns lie in one piece go through a band of rows, so that each of their cache lines is met once.
#pragma once

#include "host/matrix_io.hpp"
#include "host/packed_layout.hpp"

namespace rudajit::host {

/// Element j of row i of `from` becomes element i of row j of `to`. Strides are in bytes.
template <int Size, int Side = vector_bytes / Size>
RJ_FN void turn(const u8* from, i64 from_stride, u8* to, i64 to_stride, int rows, int columns) {
  using Row = typename Square<Size, Side>::Row;
  if (rows < Side || columns < Side) {
    for (i64 i = 0; i < rows; ++i) {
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

}  // namespace rudajit::host
