// For users' kernels: the values of a GGUF tensor in any format, from its blocks as the file holds them.
#pragma once

#include "common/block.hpp"

namespace rudajit {

/// Format is a comptime value. Rows are whole blocks, so value j of row i is at i * width + j.
template <class Format, bool BigEndian = false>
struct Blocks {
  static constexpr int block_values = Format::layout.values;
  static constexpr int block_bytes = Format::layout.bytes;

  const u8* bytes;

  RJ_FN float operator[](i64 index) const {
    const Block<Format, BigEndian> block{bytes + index / block_values * block_bytes};
    return block.value(static_cast<int>(index % block_values));
  }
};

}  // namespace rudajit
