// What the delta rule's CUDA kernels and their plan agree on: arguments, scratch and shared memory.
#pragma once

#include "common/delta_rule/call.hpp"

namespace rudajit::cuda {

/// A tile is 16-bit values in panels of 64 columns. In a panel, a row takes 128 bytes, and its 16-byte piece p lies at
/// p ^ (row % 8). That suits both ldmatrix and wgmma.
inline constexpr int panel_columns = 64;
inline constexpr int panel_row_bytes = 128;

/// The most tokens that the tensor cores take at once.
inline constexpr int delta_widest_chunk = 64;
inline constexpr int delta_copying_threads = 128;

/// The floats for each token in a chunk's record. The first four are the modes' factors, with the norms in them.
enum class DeltaFactor : int { query, key, value, update, beta, log_decay, key_norm, count };

/// delta_rule_solve writes a record for each chunk and value head, which delta_rule_chunks reads: a tile of
/// (I + L)^-1 beside M (I + L)^-1, and then the factors.
struct DeltaLayout {
  int key_size;
  int chunk;

  /// The rows of a tile.
  [[nodiscard]] constexpr int span() const { return chunk <= 16 ? 16 : chunk <= 32 ? 32 : 64; }
  [[nodiscard]] constexpr int tile_bytes(int columns) const {
    return divide_up(columns, panel_columns) * span() * panel_row_bytes;
  }
  [[nodiscard]] constexpr int factors_at() const { return tile_bytes(2 * span()); }
  [[nodiscard]] constexpr int record_bytes() const {
    return round_up(factors_at() + static_cast<int>(DeltaFactor::count) * span() * 4, 256);
  }

  /// Of delta_rule_solve: q and k, later the two halves of the system and a record's tile; then norms, and each warp's
  /// gates and diagonal block.
  [[nodiscard]] constexpr int solve_tiles_bytes() const {
    return greater(2 * tile_bytes(key_size), 2 * tile_bytes(span()) + factors_at());
  }
  [[nodiscard]] constexpr int solve_shared_bytes() const {
    return solve_tiles_bytes() + 4 * (2 * span() + span() / 16 * (2 * span() + 16 * 20));
  }

  /// Of delta_rule_chunks: q, k, 16 columns of v for each warp, and the record.
  [[nodiscard]] constexpr int stage_bytes(int warps) const {
    return round_up(2 * tile_bytes(key_size) + tile_bytes(16 * warps) + record_bytes(), 1024);
  }
  [[nodiscard]] constexpr int chunks_shared_bytes(int warps, int stages) const {
    return stages * (stage_bytes(warps) + 16);
  }
};

struct DeltaChunksArguments {
  delta_rule::Call call;
  u8* records;  ///< [slots, Hv]
  int stages;

  /// Packed sequences need no list of their chunks: each has room for one more than its share of the tokens.
  [[nodiscard]] RJ_FN i64 first_slot(int index, int first_token, int chunk) const {
    return call.offsets.data != nullptr ? i64{first_token / chunk} + index : i64{index} * divide_up(call.tokens, chunk);
  }
};

/// A block of delta_rule_steps takes 32 columns of a state: whole lines.
inline constexpr int delta_steps_columns = 32;
inline constexpr int delta_steps_threads = 128;

constexpr int delta_steps_shared_bytes(int key_size, int chunk) {
  return 4 * (chunk * (2 * round_up(key_size, 64) + delta_steps_columns + 4) + 2 * 4 * 2 * delta_steps_columns);
}

/// delta_rule_stops carries stops to the device in its arguments, which a graph keeps.
struct DeltaStopsArguments {
  static constexpr int most = 256;
  delta_rule::Stop stops[most];
  delta_rule::Stop* to;
};

}  // namespace rudajit::cuda
