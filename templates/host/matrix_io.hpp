// Vectors of f32 from and to a row of a caller's array, whatever its type and strides.
#pragma once

#include "common/matrix.hpp"
#include "host/simd.hpp"

namespace rudajit::host {

__attribute__((noinline)) inline Floats load_strided(const Matrix& from, i64 row, i64 column, int count) {
  float values[lanes] = {};
#pragma nounroll
  for (int i = 0; i < count; ++i) values[i] = from.load(row, column + i);
  return load<Floats>(values);
}

__attribute__((noinline)) inline void store_strided(const Matrix& to, i64 row, i64 column, int count, Floats values) {
#pragma nounroll
  for (int i = 0; i < count; ++i) to.store(row, column + i, values[i]);
}

/// Columns from `width` on read as zero.
RJ_FN Floats load_values(const Matrix& from, i64 row, int column, int width) {
  if (from.column_stride != 1 || column + lanes > width) [[unlikely]] {
    return load_strided(from, row, column, lesser(lanes, width - column));
  }
  const i64 index = row * from.row_stride + column;
  if (from.element == Element::float32) return load<Floats>(static_cast<const float*>(from.data) + index);
  const auto bits = convert<Words>(load<Vector<u16, lanes>>(static_cast<const u16*>(from.data) + index));
  return from.element == Element::float16 ? decode_floats<Encoding::f16>(bits) : decode_floats<Encoding::bf16>(bits);
}

/// Columns from `width` on are left alone.
RJ_FN void store_values(const Matrix& to, i64 row, int column, int width, Floats values) {
  if (to.column_stride != 1 || column + lanes > width) [[unlikely]] {
    store_strided(to, row, column, lesser(lanes, width - column), values);
    return;
  }
  const i64 index = row * to.row_stride + column;
  if (to.element == Element::float32) {
    store(static_cast<float*>(to.data) + index, values);
  } else if (to.element == Element::float16) {
    store(static_cast<u16*>(to.data) + index, convert<Vector<_Float16, lanes>>(values));
  } else {
    const auto bits = as<Words>(values);
    const Words nearest = (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
    const Words rounded = (bits & 0x7fffffffU) > 0x7f800000U ? splat(0x7fffU) : nearest;
    store(static_cast<u16*>(to.data) + index, convert<Vector<u16, lanes>>(rounded));
  }
}

}  // namespace rudajit::host
