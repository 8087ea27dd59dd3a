// What the CPU's matrix_exp kernels are given, and the layout of their scratch.
#pragma once

#include "common/matrix_exp/arguments.hpp"
#include "common/matrix_exp/schemes.hpp"

namespace rudajit::expm {

using Piece = void (*)(const void* context, i64 piece);

struct HostArguments {
  Batch batch;
  i64 task_matrices;
  /// Runs pieces 0 to count - 1 on all threads. Null where a task keeps its matrices to itself.
  void (*share)(i64 count, Piece piece, const void* context);
};

/// For a matrix in each lane. The smallest need none: they are meant for the registers.
constexpr int lanes_scratch_bytes(int order, int parts, int float_bytes, int vector_bytes) {
  const int vectors = order * order * parts;
  return vectors <= 18 ? 0 : slot_count(float_bytes) * vectors * vector_bytes;
}

/// The most rows of a register tile that is `vectors` wide. A complex row needs two sums for each vector.
constexpr int most_tile_rows(int registers, int vectors, int parts) {
  return lesser(16, (registers - vectors - 1) / vectors) / parts;
}

/// A working matrix is cut into panels of `vectors` vectors, and holds one panel after the other, row by row. Complex
/// entries are interleaved, and the last panel is padded with zeros. A piece is a band of rows of one panel.
struct PanelLayout {
  static constexpr int band_tiles = 8;

  int order;
  int parts;
  int float_bytes;
  int vector_bytes;
  int registers;
  int vectors;

  [[nodiscard]] constexpr int panel_columns() const { return vectors * vector_bytes / (float_bytes * parts); }
  [[nodiscard]] constexpr int panels() const { return divide_up(order, panel_columns()); }
  [[nodiscard]] constexpr int band_rows() const { return band_tiles * most_tile_rows(registers, vectors, parts); }
  [[nodiscard]] constexpr i64 pieces() const { return i64{divide_up(order, band_rows())} * panels(); }
  /// The spare vectors keep the same entry of two matrices out of one cache set.
  [[nodiscard]] constexpr i64 slot_vectors() const { return i64{panels()} * order * vectors + 4; }
  /// The matrices, and then a sum of squares for each piece.
  [[nodiscard]] constexpr i64 bytes() const {
    return slot_count(float_bytes) * slot_vectors() * vector_bytes + pieces() * float_bytes;
  }
};

}  // namespace rudajit::expm
