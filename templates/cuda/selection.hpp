// Which expert each row of a matmul_selected takes, and the rows in the experts' order. Planning includes this too.
//
// A pick is one slot of one token, numbered token * slots + slot. Sorting gives each pick a position. A group is a run
// of positions that share an expert, as long as a block can take at most.
#pragma once

#include "common/stack.hpp"
#include "common/status.hpp"

namespace rudajit::cuda {

struct Schedule;

/// A row of the result. In a plain matmul the token is 0, and the slot counts all rows.
struct Place {
  int token;
  int slot;

  [[nodiscard]] RJ_FN u32 packed() const { return static_cast<u32>(token << 16 | slot); }
  static RJ_FN Place unpacked(u32 word) { return {static_cast<int>(word >> 16), static_cast<int>(word & 0xffff)}; }

  template <class Type>
  [[nodiscard]] RJ_FN typename Type::Storage* in(const Stack& stack, int column) const {
    return stack.first.at<Type>(slot, column) + token * stack.stride;
  }
};

struct alignas(16) Group {
  int expert;
  int first;  ///< position
  int rows;
};

struct Selection {
  Indices indices;
  Status status;
  i64 x_stride;      ///< from token to token
  i64 expert_bytes;  ///< from matrix to matrix
  int experts;
  int slots;
  int inputs;

  // What sort.cuh leaves. Null where the picks are not sorted: each is then a group, and its own position.
  Schedule* schedule = nullptr;  ///< its row blocks are the groups
  Group* groups = nullptr;
  int* positions = nullptr;  ///< by pick; -1 for a bad index
  u32* places = nullptr;     ///< by position

  [[nodiscard]] RJ_FN Place place_of(u32 pick) const {
    const u32 token = pick / static_cast<u32>(slots);
    return {static_cast<int>(token), static_cast<int>(pick - token * slots)};
  }

  /// -1 for a bad index.
  [[nodiscard]] RJ_FN int expert_of(Place place) const { return indices.at(place.token, place.slot, experts); }
};

}  // namespace rudajit::cuda
