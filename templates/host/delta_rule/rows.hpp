// What both of the delta rule's CPU kernels read and write: rows of q and k, and states.
#pragma once

#include "common/delta_rule/call.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

/// While it lives, results too small for a normal float are 0. Decays reach that range, where x86 can be very slow.
class FlushToZero {
#ifdef __x86_64__
 public:
  FlushToZero() { __builtin_ia32_ldmxcsr(before_ | 0x8000U); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() { __builtin_ia32_ldmxcsr(before_); }

 private:
  u32 before_ = __builtin_ia32_stmxcsr();
#endif
};

RJ_FN float sum_of_lanes(Floats values) {
  static_for<__builtin_ctz(lanes)>([&](auto round) RJ_INLINE {
    values += shuffle(values, values, [](int lane) { return lane ^ (1 << decltype(round)::value); });
  });
  return values[0];
}

/// A token's q or k as f32, times `scale`. Zeros follow its Size values.
template <int Size, int Width>
RJ_FN void load_head(const Matrix& from, int token, bool normalize, float scale, float (&to)[Width]) {
  Floats values[Width / lanes];
  load_values<Strided::quickly>(from, token, 0, Size, values);
  if (normalize) {
    Floats squares{};
    for (const Floats value : values) squares += value * value;
    scale /= __builtin_sqrtf(sum_of_lanes(squares) + delta_rule::norm_epsilon);
  }
  for (int i = 0; i < Width / lanes; ++i) store(to + i * lanes, values[i] * scale);
}

RJ_FN Matrix dense_matrix(void* floats, int width) { return {floats, width, 1, Element::float32}; }
RJ_FN Matrix transposed(const Matrix& of) { return {of.data, of.column_stride, of.row_stride, of.element}; }

RJ_FN Matrix from_column(Matrix state, int column) {
  state.data = state.at<types::float32>(0, column);
  return state;
}

__attribute__((noinline)) inline void copy_rows(const Matrix from, const Matrix to, int count, int width) {
  for (int row = 0; row < count; ++row) {
    copy_bytes(reinterpret_cast<u8*>(to.at<types::float32>(row, 0)),
               reinterpret_cast<const u8*>(from.at<types::float32>(row, 0)), width * int{sizeof(float)});
  }
}

/// Between f32 matrices of any strides. One that is stored by columns moves in whole vectors too.
__attribute__((noinline)) inline void copy_state(Matrix from, Matrix to, int rows, int columns) {
  from.element = to.element = Element::float32;
  const bool reads_columns = from.row_stride == 1 && from.column_stride != 1;
  const bool writes_columns = to.row_stride == 1 && to.column_stride != 1;
  if (from.column_stride == 1 && to.column_stride == 1) return copy_rows(from, to, rows, columns);
  if (reads_columns && writes_columns) return copy_rows(transposed(from), transposed(to), columns, rows);
  // `line` runs across the vectors of a square, and `place` along them.
  struct Range {
    int first;
    int end;
  };
  if (reads_columns) from = transposed(from);
  if (writes_columns) to = transposed(to);
  for (int row = 0; row < rows; row += lanes) {
    for (int column = 0; column < columns; column += lanes) {
      const Range ranges[2] = {{row, rows}, {column, columns}};
      Floats square[lanes][1];
      Range line = ranges[reads_columns ? 1 : 0];
      Range place = ranges[reads_columns ? 0 : 1];
      RJ_LOOP
      for (int i = 0; i < lanes; ++i) {
        load_values(from, lesser(line.first + i, line.end - 1), place.first, place.end, square[i]);
      }
      if (reads_columns != writes_columns) transpose(reinterpret_cast<Floats(&)[lanes]>(square));
      line = ranges[writes_columns ? 1 : 0];
      place = ranges[writes_columns ? 0 : 1];
      RJ_LOOP
      for (int i = 0; i < lesser(lanes, line.end - line.first); ++i) {
        store_values(to, line.first + i, place.first, place.end, square[i][0]);
      }
    }
  }
}

/// Starts a line on its way to the second-level cache. The first is too small to keep it until it is needed.
RJ_FN void prefetch_far(const void* line) { __builtin_prefetch(line, 0, 2); }

}  // namespace rudajit::host
