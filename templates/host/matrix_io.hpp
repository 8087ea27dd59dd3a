// Vectors of f32 from and to a row of a caller's array, whatever its type and strides.
#pragma once

#include "common/matrix.hpp"
#include "host/strided.hpp"

namespace rudajit::host {

RJ_FN int size_of(Element element) { return element == Element::float32 ? 4 : 2; }

RJ_FN u8* address_of(const Matrix& row, i64 column) {
  return static_cast<u8*>(row.data) + column * row.column_stride * size_of(row.element);
}

/// Calls `body` with the element's type.
template <class Body>
RJ_FN void with_element(Element element, const Body& body) {
  if (element == Element::float32) {
    body(types::float32{});
  } else if (element == Element::float16) {
    body(types::float16{});
  } else {
    body(types::bfloat16{});
  }
}

template <class Type>
using StoredVector = Vector<typename Type::Storage, lanes>;

template <class Type>
RJ_FN Floats widen(StoredVector<Type> stored) {
  if constexpr (Type::element == Element::float32) {
    return stored;
  } else {
    constexpr Encoding encoding = Type::element == Element::float16 ? Encoding::f16 : Encoding::bf16;
    return decode_floats<encoding>(convert<Words>(stored));
  }
}

/// The classes of floats that AVX-512's conversion to bf16 must not get: it flushes subnormals, and keeps a NaN's bits.
inline constexpr int subnormal_or_nan = 0xa1;

template <class Type>
RJ_FN StoredVector<Type> narrow(Floats values) {
  if constexpr (Type::element == Element::float32) {
    return values;
  } else if constexpr (Type::element == Element::float16) {
    return as<StoredVector<Type>>(convert<Vector<_Float16, lanes>>(values));
  } else {
#ifdef __AVX512BF16__
    if (__builtin_ia32_fpclassps512_mask(values, subnormal_or_nan, 0xffff) == 0) [[likely]] {
      StoredVector<Type> stored;
      asm("vcvtneps2bf16 %1, %0" : "=v"(stored) : "v"(values));
      return stored;
    }
#endif
    const auto bits = as<Words>(values);
    const Words nearest = (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
    return convert<StoredVector<Type>>(values != values ? splat(0x7fffU)
                                                        : nearest);  // NOLINT(misc-redundant-expression)
  }
}

/// How long the code for odd strides may take to compile: every matmul kernel has it, for a few of its values.
enum class Strided : u8 { briefly, quickly };

template <Strided How>
__attribute__((noinline)) Floats load_strided(const Matrix& from, i64 row, i64 column, int count) {
  if constexpr (How == Strided::briefly) {
    float values[lanes] = {};
#pragma nounroll
    for (int i = 0; i < count; ++i) values[i] = from.load(row, column + i);
    return load<Floats>(values);
  } else {
    Floats values;
    if (from.element == Element::float32) {
      values = load_strided<Floats>(from.at<types::float32>(row, column), from.column_stride * 4, count);
    } else {
      const auto bits =
          load_strided<Vector<u16, lanes>>(from.at<types::float16>(row, column), from.column_stride * 2, count);
      values = from.element == Element::float16 ? widen<types::float16>(bits) : widen<types::bfloat16>(bits);
    }
    return lane_numbers() < static_cast<u32>(count) ? values : Floats{};
  }
}

__attribute__((noinline)) inline void store_strided(const Matrix& to, i64 row, i64 column, int count, Floats values) {
  if (to.element == Element::float32) {
    store_strided(to.at<types::float32>(row, column), to.column_stride * 4, values, count);
  } else {
    const auto bits = to.element == Element::float16 ? narrow<types::float16>(values) : narrow<types::bfloat16>(values);
    store_strided(to.at<types::float16>(row, column), to.column_stride * 2, bits, count);
  }
}

/// Fills `values` from `column` on. Columns from `width` on read as zero.
template <Strided How = Strided::briefly, int Count>
RJ_FN void load_values(const Matrix& from, i64 row, int column, int width, Floats (&values)[Count]) {
  const int whole = from.column_stride == 1 ? lesser(Count, (width - column) / lanes) : 0;
  with_element(from.element, [&]<class Type>(Type) RJ_INLINE {
    const auto* first = from.at<Type>(row, column);
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) {
      values[i] = i < whole ? widen<Type>(load<StoredVector<Type>>(first + i * lanes)) : Floats{};
    }
  });
#pragma nounroll
  for (int i = whole; i < Count && column + i * lanes < width; ++i) {
    values[i] = load_strided<How>(from, row, column + i * lanes, lesser(lanes, width - column - i * lanes));
  }
}

/// Columns from `width` on are left alone.
RJ_FN void store_values(const Matrix& to, i64 row, int column, int width, Floats values) {
  if (to.column_stride != 1 || column + lanes > width) [[unlikely]] {
    store_strided(to, row, column, lesser(lanes, width - column), values);
    return;
  }
  with_element(to.element, [&]<class Type>(Type) RJ_INLINE { store(to.at<Type>(row, column), narrow<Type>(values)); });
}

}  // namespace rudajit::host
