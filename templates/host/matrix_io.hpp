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

/// Fills `values` from `column` on. Columns from `width` on read as zero.
template <int Count>
RJ_FN void load_values(const Matrix& from, i64 row, int column, int width, Floats (&values)[Count]) {
  const int whole = from.column_stride == 1 ? lesser(Count, (width - column) / lanes) : 0;
  const auto load_whole = [&](auto type, const auto& widen) RJ_INLINE {
    const auto* first = from.at<decltype(type)>(row, column);
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) {
      values[i] =
          i < whole ? widen(load<Vector<typename decltype(type)::Storage, lanes>>(first + i * lanes)) : Floats{};
    }
  };
  if (from.element == Element::float32) {
    load_whole(types::float32{}, [](auto floats) RJ_INLINE { return floats; });
  } else if (from.element == Element::float16) {
    load_whole(types::float16{},
               [](auto bits) RJ_INLINE { return decode_floats<Encoding::f16>(convert<Words>(bits)); });
  } else {
    load_whole(types::bfloat16{},
               [](auto bits) RJ_INLINE { return decode_floats<Encoding::bf16>(convert<Words>(bits)); });
  }
#pragma nounroll
  for (int i = whole; i < Count && column + i * lanes < width; ++i) {
    values[i] = load_strided(from, row, column + i * lanes, lesser(lanes, width - column - i * lanes));
  }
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
