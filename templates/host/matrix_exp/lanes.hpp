// matrix_exp of the smallest matrices on a CPU: one in each lane of a vector.
#pragma once

#include "common/matrix_exp/whole.hpp"
#include "host/matrix_exp/transfer.hpp"

namespace rudajit::expm {

template <class Stored, class Layout, class Compute, int Order>
struct Lanes {
  using Arguments = HostArguments;

  static void run(const Arguments& arguments, i64 task, void* scratch) {
    const Batch& batch = arguments.batch;
    const i64 end = lesser(batch.count, (task + 1) * arguments.task_matrices);
    Machine machine;
    Choose<Machine::unrolled, typename Engine::Slots, char> own;
    auto& slots = *static_cast<typename Engine::Slots*>(Machine::unrolled ? &own : scratch);
    auto* values = reinterpret_cast<Real*>(slots[0]);
    for (i64 first = task * arguments.task_matrices; first < end; first += lanes) {
      const int count = static_cast<int>(lesser<i64>(lanes, end - first));
      move<true>(batch, batch.in, first, count, values);
      if constexpr (Order > 1) machine.lookahead.aim(batch, first, lanes, 4 * Engine::blocks);
      Engine::run(machine, slots);
      move<false>(batch, batch.out, first, count, values);
    }
  }

 private:
  using K = Kind<Stored, Layout, Compute>;
  using T = Transfer<K>;
  using Real = typename T::Real;
  using Float = typename K::Float;
  static constexpr int lanes = T::lanes;
  static constexpr int plane_values = Order * Order * K::plane_parts;
  static constexpr i64 value_bytes = sizeof(typename K::Storage);
  static constexpr int element_bytes = K::plane_parts * value_bytes;

  struct Machine {
    using Real = Lanes::Real;
    static constexpr int sums = host::vector_registers * 3 / 4 + 1;
    static constexpr bool unrolled = lanes_scratch_bytes(Order, K::parts, sizeof(Float), host::vector_bytes) == 0;

    template <class Mask>
    static RJ_FN bool any(Mask mask) {
      return __builtin_reduce_or(mask) != 0;
    }
    RJ_FN void idle() { lookahead.step(); }

    Lookahead<K> lookahead;
  };
  using Engine = WholeMatrices<Machine, K::parts, Order>;

  /// Between the operand and `values`, where vector i holds value i of each lane's matrix.
  template <bool Loads>
  static RJ_FN void move(const Batch& batch, const Operand& operand, i64 first, int count, Real* values) {
    RJ_UNROLL
    for (int plane = 0; plane < K::planes; ++plane) {
      if (operand.dense && count == lanes) [[likely]] {
        u8* const start = operand.planes[plane].data + first * plane_values * value_bytes;
        if constexpr (plane_values == 1) {
          move_vector<Loads>(start, lanes, values[plane]);
        } else {
          move_packed<Loads>([=](int lane) RJ_LAMBDA { return start + lane * plane_values * value_bytes; },
                             values + plane);
        }
      } else if constexpr (!Machine::unrolled) {
        move_scattered<Loads>(batch, operand, operand.planes[plane], first, count, values + plane);
      } else {
        // Through a copy, so that `values` can stay in registers on the usual path.
        Real copy[plane_values * K::planes];
        if constexpr (!Loads) copy_plane(copy, values + plane);
        move_scattered<Loads>(batch, operand, operand.planes[plane], first, count, copy);
        if constexpr (Loads) copy_plane(values + plane, copy);
      }
    }
  }

  static RJ_FN void copy_plane(Real* to, const Real* from) {
    RJ_UNROLL
    for (int i = 0; i < plane_values; ++i) to[i * K::planes] = from[i * K::planes];
  }

  template <bool Loads>
  static RJ_FN void move_vector(u8* at, int count, Real& vector) {
    if constexpr (Loads) {
      vector = T::load(at, count);
    } else {
      T::store(at, count, vector);
    }
  }

  /// Lanes beyond `count` get matrices of zeros.
  template <bool Loads>
  __attribute__((noinline)) static void move_scattered(const Batch& batch, const Operand& operand, const Plane& plane,
                                                       i64 first, int count, Real* values) {
    // A matrix that lies by columns moves as its transpose.
    const bool by_columns = !operand.unit_step && plane.row_stride == element_bytes;
    const i64 line_stride = by_columns ? plane.column_stride : plane.row_stride;
    const i64 stride = by_columns ? plane.row_stride : plane.column_stride;
    const bool packed = operand.packed || (by_columns && line_stride == Order * element_bytes);
    u8 copies[lanes][Order][Order * element_bytes];
    u8* matrices[lanes];
    RJ_LOOP
    for (int lane = 0; lane < lanes; ++lane) {
      matrices[lane] = packed && lane < count ? batch.matrix(plane, first + lane) : copies[lesser(lane, count)][0];
    }
    const auto copy_lines = [&]() RJ_LAMBDA {
      RJ_LOOP
      for (int lane = 0; lane < (packed ? 0 : count); ++lane) {
        u8* line = batch.matrix(plane, first + lane);
        RJ_LOOP
        for (int i = 0; i < Order; ++i, line += line_stride) copy_line<Loads>(line, stride, copies[lane][i]);
      }
    };
    if (Loads && count < lanes) __builtin_memset(copies[count], 0, sizeof copies[0]);
    if constexpr (Loads) copy_lines();
    if (!Loads && by_columns) transpose(values);
    move_packed<Loads>([&](int lane) RJ_LAMBDA { return matrices[lane]; }, values);
    if (Loads && by_columns) transpose(values);
    if constexpr (!Loads) copy_lines();
  }

  template <bool Loads>
  static RJ_FN void copy_line(u8* line, i64 stride, u8* copy) {
    const auto copy_bytes = [](u8* given, u8* own, int bytes)
                                RJ_LAMBDA { __builtin_memcpy(Loads ? own : given, Loads ? given : own, bytes); };
    if (stride == element_bytes) return copy_bytes(line, copy, Order * element_bytes);
    RJ_UNROLL
    for (int j = 0; j < Order; ++j) copy_bytes(line + j * stride, copy + j * element_bytes, element_bytes);
  }

  /// Of one plane of each lane's matrix.
  static RJ_FN void transpose(Real* values) {
    RJ_LOOP
    for (int i = 1; i < Order; ++i) {
      RJ_LOOP
      for (int j = 0; j < i; ++j) {
        for (int part = 0; part < K::plane_parts; ++part) {
          Real& below = values[(i * Order + j) * K::parts + part];
          Real& above = values[(j * Order + i) * K::parts + part];
          const Real kept = below;
          below = above;
          above = kept;
        }
      }
    }
  }

  /// Square by square. The last one overlaps the one before it, so as to end with the matrix.
  template <bool Loads, class Matrices>
  static RJ_FN void move_packed(const Matrices& matrix, Real* values) {
    constexpr int width = lesser(lanes, plane_values);
    RJ_UNROLL_BY(Machine::unrolled ? divide_up(plane_values, width) : 1)
    for (int next = 0; next < plane_values; next += width) {
      const int start = lesser(next, plane_values - width);
      Real square[lanes] = {};
      if constexpr (!Loads) {
        RJ_UNROLL
        for (int i = 0; i < width; ++i) square[i] = values[(start + i) * K::planes];
        flip(square);
      }
      RJ_UNROLL
      for (int lane = 0; lane < lanes; ++lane)
        move_vector<Loads>(matrix(lane) + start * value_bytes, width, square[lane]);
      if constexpr (Loads) {
        flip(square);
        RJ_UNROLL
        for (int i = 0; i < width; ++i) values[(start + i) * K::planes] = square[i];
      }
    }
  }

  /// Transposes by swapping ever smaller blocks, so that the rounds for unused rows drop out early.
  template <int Half = lanes / 2>
  static RJ_FN void flip(Real (&square)[lanes]) {
    RJ_UNROLL
    for (int i = 0; i < lanes; ++i) {
      if ((i & Half) != 0) continue;
      const Real a = square[i];
      const Real b = square[i + Half];
      square[i] = host::shuffle(a, b, [](int j) { return (j & Half) != 0 ? lanes + j - Half : j; });
      square[i + Half] = host::shuffle(a, b, [](int j) { return (j & Half) != 0 ? lanes + j : j + Half; });
    }
    if constexpr (Half > 1) flip<Half / 2>(square);
  }
};

}  // namespace rudajit::expm
