// A caller's arrays with one axis more than a Matrix has, and its indices.
#pragma once

#include "common/matrix.hpp"

namespace rudajit {

/// Matrices that lie `stride` elements apart.
struct Stack {
  Matrix first;
  i64 stride;

  [[nodiscard]] RJ_FN Matrix operator[](i64 index) const {
    Matrix matrix = first;
    matrix.data = static_cast<u8*>(first.data) + index * stride * (first.element == Element::float32 ? 4 : 2);
    return matrix;
  }
};

/// One i32 or i64 for each row of a Stack.
struct Indices {
  const void* data;
  i64 matrix_stride;
  i64 row_stride;
  bool wide;

  /// The index, or -1 where it is not from 0 to limit - 1.
  [[nodiscard]] RJ_FN int at(i64 matrix, i64 row, int limit) const {
    const i64 offset = matrix * matrix_stride + row * row_stride;
    const i64 index = wide ? read<i64>(offset) : read<i32>(offset);
    return static_cast<u64>(index) < static_cast<u64>(limit) ? static_cast<int>(index) : -1;
  }

 private:
  template <class T>
  [[nodiscard]] RJ_FN T read(i64 offset) const {
#ifdef __CUDACC_RTC__
    return static_cast<const T*>(data)[offset];
#else
    T value;
    __builtin_memcpy(&value, static_cast<const u8*>(data) + offset * i64{sizeof value}, sizeof value);
    return value;
#endif
  }
};

/// What an epilogue's a[i] reads: each has the result's shape.
struct EpilogueOperands {
  static constexpr int most = 4;
  Stack stacks[most];
};

}  // namespace rudajit
