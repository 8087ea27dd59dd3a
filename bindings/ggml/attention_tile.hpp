// Attention for a tile of queries that share their keys and values.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rudajit::ggml {

struct Query {
  const float* values;
  const std::uint16_t* mask;  ///< a half for each key, which is added to its score
  const float* sink;          ///< null, or the score of one more key, whose value is zero
  float* result;
};

/// One head's keys, or its values.
struct HeadRows {
  const std::byte* first;
  std::size_t stride;
  std::int64_t size;
  void (*to_float)(const void* row, float* values, std::int64_t size);  ///< null for halves
};

struct Head {
  HeadRows keys;
  HeadRows values;
  std::int64_t key_count;
  const std::int32_t* row_numbers;  ///< null, or where each key lies; negative for one that is masked
  float scale;
};

/// The sizes of keys and values, and the count of keys, are multiples of this.
inline constexpr int attention_granule = 16;

/// For vectors of so many floats. attention_tile.cpp is compiled once for each.
template <int lanes>
struct AttentionTile {
  /// Four rows of these, and their operands, fill the registers.
  static constexpr int vectors = lanes == 16 ? 4 : 3;
  static constexpr int queries = vectors * lanes;
  static constexpr int block_keys = 64;

  static constexpr std::int64_t scratch_floats(std::int64_t key_size, std::int64_t value_size) {
    return ((key_size + value_size) * (queries + block_keys)) + (std::int64_t{block_keys} * queries);
  }

  /// `scratch` is aligned as a vector. A query may stand more than once.
  static void attend(const Head& head, const std::array<Query, queries>& tile, float* scratch);
};

}  // namespace rudajit::ggml
