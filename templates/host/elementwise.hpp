// Rows of activations plus, or times, one row of f32 weights.
#pragma once

#include "host/row_writer.hpp"

namespace rudajit::host {

template <class Type, bool Multiplies>
class Elementwise {
 public:
  using Arguments = ElementwiseArguments;

  static void run(const Arguments& given, i64 task, void* /*scratch*/) {
    constexpr int bytes_ahead = 2048;
    Arguments arguments = given;
    arguments.x.first.element = arguments.out.stack.first.element = Type::element;
    const RowWriter writer(arguments.out);
    Floats spare_x[chunk_values / lanes];
    Floats spare_weights[chunk_values / lanes];
    for (Pieces pieces(arguments.out, task); !pieces.done(); pieces.advance()) {
      const int column = pieces.chunk * chunk_values;
      const int count = lesser(chunk_values, arguments.out.width - column);
      const Matrix row = pieces.place.in(arguments.x);
      const u8* x =
          whole_vectors<sizeof(typename Type::Storage)>(address_of(row, column), row.column_stride, count, spare_x);
      const u8* weights = whole_vectors<sizeof(float)>(arguments.weights + column, 1, count, spare_weights);
      writer.write(pieces.place, pieces.chunk, [&](i64 i) RJ_INLINE {
        const u8* from = x + i * sizeof(StoredVector<Type>);
        __builtin_prefetch(from + bytes_ahead);
        const Floats value = widen<Type>(load<StoredVector<Type>>(from));
        const auto weight = load<Floats>(weights + i * vector_bytes);
        return Multiplies ? value * weight : value + weight;
      });
    }
  }

 private:
  /// The values where they lie, if vectors can be loaded from there, and else a copy in `spare`.
  template <int Size>
  static RJ_FN const u8* whole_vectors(const void* first, i64 stride, int count, Floats* spare) {
    const auto* from = static_cast<const u8*>(first);
    if (stride == 1 && count % lanes == 0) [[likely]]
      return from;
    auto* to = reinterpret_cast<u8*>(spare);
    spare[(count - 1) * Size / vector_bytes] = Floats{};
    if (stride == 1) {
      __builtin_memcpy(to, from, count * Size);
    } else {
      for (i64 i = 0; i < count; ++i) __builtin_memcpy(to + i * Size, from + i * stride * Size, Size);
    }
    return to;
  }
};

}  // namespace rudajit::host
