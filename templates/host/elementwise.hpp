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
    Stored spare[vectors];
    for (Pieces pieces(arguments_.out, task); !pieces.done(); pieces.advance()) {
      const Matrix row = pieces.place.in(arguments_.x);
      const u8* x = address_of(row, pieces.chunk * chunk_values);
      const int count = count_in(pieces.chunk);
      x = row.column_stride == 1 ? whole_vectors(x, count, spare) : collect(x, row.column_stride * size, count, spare);
      combine(pieces.place, pieces.chunk, x);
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
        combine({top.matrix, top.row + row}, chunk, band.row(row));
      }
    }
  }

  RJ_FN void combine(RowPlace place, int chunk, const u8* x) const {
    constexpr int bytes_ahead = 2048;
    Floats spare[vectors];
    const u8* weights = reinterpret_cast<const u8*>(spare);
    if (arguments_.weight_of_each_row) {
      spare[0] = splat(arguments_.weights[place.row]);
    } else {
      weights = whole_vectors(arguments_.weights + i64{chunk} * chunk_values, count_in(chunk), spare);
    }
    const i64 weight_step = arguments_.weight_of_each_row ? 0 : vector_bytes;
    writer_.write(place, chunk, [&](i64 i) RJ_INLINE {
      const u8* from = x + i * sizeof(Stored);
      __builtin_prefetch(from + bytes_ahead);
      const Floats value = widen<Type>(load<Stored>(from));
      const auto weight = load<Floats>(weights + i * weight_step);
      return Multiplies ? value * weight : value + weight;
    });
  }

  /// The values where they lie, if whole vectors can be loaded from there, and else a copy in `spare`.
  template <class V>
  static RJ_FN const u8* whole_vectors(const void* first, int count, V* spare) {
    if (count % lanes == 0) [[likely]]
      return static_cast<const u8*>(first);
    spare[count / lanes] = V{};
    __builtin_memcpy(spare, first, count * (sizeof(V) / lanes));
    return reinterpret_cast<const u8*>(spare);
  }

  __attribute__((noinline)) static const u8* collect(const u8* from, i64 stride, int count, Stored* spare) {
#pragma nounroll
    for (int i = 0; i < count; i += lanes) {
      const u8* first = from + i * stride;
      __builtin_prefetch(first + chunk_values * stride);
      spare[i / lanes] = load_strided<Stored>(first, stride, count - i);
    }
    return reinterpret_cast<const u8*>(spare);
  }

  Arguments arguments_;
  RowWriter writer_;
};

}  // namespace rudajit::host
