// A batch of square matrices as the matrix_exp kernels see it, and the types that they are compiled for.
#pragma once

#include "common/numbers.hpp"

namespace rudajit::expm {

inline constexpr int max_batch_axes = 6;

/// Strides count bytes.
struct Plane {
  u8* data;
  i64 row_stride;
  i64 column_stride;
  i64 batch_strides[max_batch_axes];
};

struct Operand {
  Plane planes[2];  ///< the second holds the imaginary parts of a planar layout
  bool unit_step;   ///< a row's elements follow each other
  bool packed;      ///< so do a matrix's rows
  bool dense;       ///< and so do the matrices
};

struct Batch {
  Operand in;
  Operand out;
  i64 count;
  int order;
  int axes;                   ///< at least one
  i64 sizes[max_batch_axes];  ///< the innermost first

  [[nodiscard]] RJ_FN u8* matrix(const Plane& plane, i64 index) const {
    u8* at = plane.data;
    RJ_LOOP
    for (int axis = 0; axis + 1 < axes; ++axis) {
      at += index % sizes[axis] * plane.batch_strides[axis];
      index /= sizes[axis];
    }
    return at + index * plane.batch_strides[axes - 1];
  }
};

// The comptime parameter `dtype`: what one real or imaginary part is stored as.
using types::bfloat16;
using types::float16;
using types::float32;
struct float64 {
  using Storage = double;
  static RJ_FN double widen(double stored) { return stored; }
  static RJ_FN double narrow(double value) { return value; }
};

// The comptime parameter `layout`.
template <int Parts, int Planes>
struct Layout {
  static constexpr int parts = Parts;
  static constexpr int planes = Planes;
};
using real = Layout<1, 1>;
using interleaved = Layout<2, 1>;
using planar = Layout<2, 2>;

/// The types of one variant. `Compute` is float32 or float64.
template <class StoredType, class LayoutType, class Compute>
struct Kind : LayoutType {
  using Stored = StoredType;
  using Storage = typename Stored::Storage;
  using Float = typename Compute::Storage;
  /// The parts of an element that one plane holds.
  static constexpr int plane_parts = LayoutType::parts / LayoutType::planes;

  static RJ_FN Float widen(Storage stored) { return static_cast<Float>(Stored::widen(stored)); }
  static RJ_FN Storage narrow(Float value) { return Stored::narrow(value); }

  /// One part of an element, where `matrix` has the matrix's address in each plane.
  static RJ_FN Storage* at(const Operand& operand, u8* const* matrix, i64 row, i64 column, int part) {
    const int index = part / plane_parts;
    const Plane& plane = operand.planes[index];
    return reinterpret_cast<Storage*>(matrix[index] + row * plane.row_stride + column * plane.column_stride) +
           part % plane_parts;
  }
};

/// Where one matrix of an operand starts, in each plane.
template <class Kind>
struct Place {
  RJ_FN Place(const Batch& batch, const Operand& operand, i64 index) {
    RJ_UNROLL
    for (int plane = 0; plane < Kind::planes; ++plane) planes[plane] = batch.matrix(operand.planes[plane], index);
  }
  u8* planes[Kind::planes];
};

}  // namespace rudajit::expm
