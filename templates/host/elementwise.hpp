// Rows of activations plus, or times, one row of f32 weights.
#pragma once

#include "host/band.hpp"
#include "host/row_writer.hpp"

namespace rudajit::host {

template <class Type, bool Multiplies>
class Elementwise {
 public:
  using Arguments = ElementwiseArguments;

  static void run(const Arguments& given, i64 task, void* /*scratch*/) {
    Elementwise kernel(given);
    if (is_transposed(given.x.first) && given.out.rows >= Band<Type>::most_rows) {
      kernel.by_bands(task);
    } else {
      kernel.by_rows(task);
    }
  }

 private:
  using Stored = StoredVector<Type>;
  static constexpr int size = sizeof(typename Type::Storage);
  static constexpr int vectors = chunk_values / lanes;

  explicit RJ_FN Elementwise(const Arguments& given) : arguments_(typed(given)), writer_(arguments_.out) {}

  static RJ_FN Arguments typed(Arguments arguments) {
    arguments.x.first.element = arguments.out.stack.first.element = Type::element;
    return arguments;
  }

  [[nodiscard]] RJ_FN int count_in(int chunk) const {
    return lesser(chunk_values, arguments_.out.width - chunk * chunk_values);
  }

  RJ_FN void by_rows(i64 task) const {
    constexpr int bytes_ahead = 2048;
    Stored spare[vectors];
    for (Pieces pieces(arguments_.out, task); !pieces.done(); pieces.advance()) {
      const Matrix row = pieces.place.in(arguments_.x);
      const u8* x = address_of(row, pieces.chunk * chunk_values);
      combine(pieces.place, pieces.chunk, whole_vectors(x, row.column_stride, count_in(pieces.chunk), spare),
              bytes_ahead);
    }
  }

  /// A task goes down the columns, along x's memory.
  RJ_FN void by_bands(i64 task) const {
    constexpr int most_rows = Band<Type>::most_rows;
    const Output& out = arguments_.out;
    const int bands = divide_up(out.rows, most_rows);
    const int chunks = divide_up(out.width, chunk_values);
    const Part share = Part::of(task, out.tasks, i64{out.matrices} * chunks * bands);
    Band<Type> band;
    for (int piece = share.first; piece < share.end; ++piece) {
      const int chunk = piece / bands % chunks;
      const RowPlace top{piece / bands / chunks, lesser(piece % bands * most_rows, out.rows - most_rows)};
      Matrix corner = top.in(arguments_.x);
      corner.data = address_of(corner, chunk * chunk_values);
      band.read(corner, most_rows, count_in(chunk));
      for (int row = piece % bands * most_rows - top.row; row < most_rows; ++row) {
        constexpr int columns_each = chunk_values / most_rows;
        for (int i = 0; i < columns_each; ++i)
          __builtin_prefetch(address_of(corner, row * columns_each + i) + 2 * line_bytes, 0, 2);
        combine({top.matrix, top.row + row}, chunk, band.row(row), 0);
      }
    }
  }

  RJ_FN void combine(RowPlace place, int chunk, const u8* x, int bytes_ahead) const {
    Floats spare[vectors];
    const u8* weights = reinterpret_cast<const u8*>(spare);
    if (arguments_.weight_of_each_row) {
      spare[0] = splat(arguments_.weights[place.row]);
    } else {
      weights = whole_vectors(arguments_.weights + i64{chunk} * chunk_values, 1, count_in(chunk), spare);
    }
    const i64 weight_step = arguments_.weight_of_each_row ? 0 : vector_bytes;
    writer_.write(place, chunk, [&](i64 i) RJ_INLINE {
      const u8* from = x + i * sizeof(Stored);
      if (bytes_ahead != 0) __builtin_prefetch(from + bytes_ahead);
      const Floats value = widen<Type>(load<Stored>(from));
      const auto weight = load<Floats>(weights + i * weight_step);
      return Multiplies ? value * weight : value + weight;
    });
  }

  /// The values where they lie, if vectors can be loaded from there, and else a copy in `spare`.
  template <class V>
  static RJ_FN const u8* whole_vectors(const void* first, i64 stride, int count, V* spare) {
    if (stride == 1 && count % lanes == 0) [[likely]]
      return static_cast<const u8*>(first);
    copy_vectors(static_cast<const u8*>(first), stride, count, spare);
    return reinterpret_cast<const u8*>(spare);
  }

  template <class V>
  __attribute__((noinline)) static void copy_vectors(const u8* from, i64 stride, int count, V* to) {
    constexpr int element_bytes = sizeof(V) / lanes;
    if (stride == 1) {
      to[(count - 1) / lanes] = V{};
      __builtin_memcpy(to, from, count * element_bytes);
      return;
    }
    for (i64 i = 0; i < count; i += lanes) {
      const u8* first = from + i * stride * element_bytes;
      __builtin_prefetch(first + chunk_values * stride * element_bytes);
      to[i / lanes] = load_strided<V>(first, stride * element_bytes, count - i);
    }
  }

  Arguments arguments_;
  RowWriter writer_;
};

}  // namespace rudajit::host
