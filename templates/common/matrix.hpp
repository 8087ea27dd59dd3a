// A caller's array as kernels see it: two strides, and a type that may be known only at run time.
#pragma once

#include "common/numbers.hpp"

namespace rudajit {

/// Strides count elements, and may be zero or negative. A vector is a matrix of one row.
struct Matrix {
  void* data;
  i64 row_stride;
  i64 column_stride;
  Element element;

  template <class Type>
  [[nodiscard]] RJ_FN typename Type::Storage* at(i64 row, i64 column) const {
    return static_cast<typename Type::Storage*>(data) + (row * row_stride + column * column_stride);
  }

  [[nodiscard]] RJ_FN float load(i64 row, i64 column) const {
    if (element == Element::float32) return *at<types::float32>(row, column);
    const u16 bits = *at<types::float16>(row, column);
    return element == Element::float16 ? from_f16(bits) : from_bf16(bits);
  }

  RJ_FN void store(i64 row, i64 column, float value) const {
    if (element == Element::float32) {
      *at<types::float32>(row, column) = value;
    } else {
      *at<types::float16>(row, column) = element == Element::float16 ? to_f16(value) : to_bf16(value);
    }
  }
};

}  // namespace rudajit
