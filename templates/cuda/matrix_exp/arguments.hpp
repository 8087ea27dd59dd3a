// What the CUDA matrix_exp kernels are given, and the geometry that they and their plans share.
#pragma once

#include "common/matrix_exp/arguments.hpp"
#include "common/matrix_exp/schemes.hpp"
#include "cuda/words.hpp"

namespace rudajit::expm {

using cuda::warp_size;

/// Of a block whose warps work on their own.
inline constexpr int lone_warps = 4;
inline constexpr int registers_per_sm = 65536;

struct EntryType {
  int float_bytes;
  int parts;

  [[nodiscard]] constexpr int bytes() const { return float_bytes * parts; }
  /// Entries in one access of 16 bytes.
  [[nodiscard]] constexpr int per_access() const { return 16 / bytes(); }
  /// Neighbours in a row that one thread holds.
  [[nodiscard]] constexpr int run() const { return greater(2, per_access()); }

  /// At least `count` entries, and an odd number of accesses, so that eight rows start in different banks.
  [[nodiscard]] constexpr int odd_pitch(int count) const { return (divide_up(count, per_access()) | 1) * per_access(); }
  /// The distance between the matrices of two threads.
  [[nodiscard]] constexpr int whole_pitch(int order) const {
    return order * order % per_access() == 0 ? odd_pitch(order * order) : order * order;
  }
};

/// `down` by `across` threads share a matrix, or a tile of one. Each holds `runs` runs of each of `rows` rows. The
/// threads of a warp take turns with the rows and runs of one rectangle. From 32 threads on, a warp is 8 by 4 of them,
/// which is how a tensor core leaves its sums.
struct PatchShape {
  EntryType entry;
  int down;
  int across;
  int rows;
  int runs;
  int sm;

  [[nodiscard]] constexpr int threads() const { return down * across; }
  [[nodiscard]] constexpr int height() const { return down * rows; }
  [[nodiscard]] constexpr int width() const { return across * runs * entry.run(); }
  [[nodiscard]] constexpr int words() const { return rows * runs * entry.run() * entry.bytes() / 4; }
  [[nodiscard]] constexpr bool tensor_cores() const {
    return entry.float_bytes == 8 && threads() >= warp_size && sm >= 80;
  }
  /// The values of k that one round of a product takes.
  [[nodiscard]] constexpr int step() const { return tensor_cores() ? 4 : entry.per_access(); }
  /// Of an operand in shared memory. For the tensor cores, four rows of four entries must cover all banks.
  [[nodiscard]] constexpr int pitch(int columns) const {
    return tensor_cores() ? (divide_up(columns, 4) | 1) * 4 : entry.odd_pitch(columns);
  }
};

/// A team of threads holds a whole matrix: three patches each, and two operands in shared memory.
struct TeamShape : PatchShape {
  /// Those that one warp or block moves together.
  [[nodiscard]] constexpr int group_matrices() const { return divide_up(warp_size, threads()); }
  [[nodiscard]] constexpr int groups() const { return threads() > warp_size ? 1 : lone_warps; }
  [[nodiscard]] constexpr int block_threads() const { return groups() * group_matrices() * threads(); }
  [[nodiscard]] constexpr int operand_entries() const { return height() * pitch(width()); }
  /// In the banks, a team's rows go on where those of the team before it end.
  [[nodiscard]] constexpr int team_entries() const {
    const int cycle = 8 * entry.per_access();
    const int wanted = threads() < warp_size ? down * pitch(width()) % cycle : 0;
    return round_up(2 * operand_entries() - wanted, cycle) + wanted;
  }
  [[nodiscard]] constexpr int operand_bytes() const {
    return groups() * group_matrices() * team_entries() * entry.bytes();
  }
  [[nodiscard]] constexpr int shared_bytes() const { return operand_bytes() + warp_size * entry.float_bytes; }
  /// An estimate: the patches, the operands of one round, addresses, and the scalars of the method.
  [[nodiscard]] constexpr int registers() const {
    return round_up(3 * words() + 4 * rows + runs * entry.run() * entry.bytes() / 4 + 28 + 2 * entry.float_bytes, 8);
  }
  /// A warp's registers lie within one quarter of the multiprocessor.
  [[nodiscard]] constexpr int blocks_per_sm() const {
    const int warps = 4 * (registers_per_sm / 4 / (registers() * warp_size));
    return lesser(8, warps * warp_size / block_threads());
  }
};

/// A block makes one square tile of a product, whose operands come through a ring of stages.
struct TileShape : PatchShape {
  static constexpr int stages = 3;
  static constexpr int header_bytes = 256;

  constexpr TileShape(EntryType type, int tile, int target_sm)
      : PatchShape{type,     16, tile % 32 == 0 ? tile / 8 : 4, tile / 16, (tile % 32 == 0 ? 8 : tile / 4) / type.run(),
                   target_sm} {}

  [[nodiscard]] constexpr int depth() const { return entry.bytes() == 4 ? 16 : 8; }
  [[nodiscard]] constexpr int left_entries() const { return height() * pitch(depth()); }
  [[nodiscard]] constexpr int stage_entries() const { return left_entries() + depth() * pitch(width()); }
  [[nodiscard]] constexpr int ring() const { return entry.bytes() == 16 ? 2 : stages; }
  [[nodiscard]] constexpr int shared_bytes() const { return header_bytes + ring() * stage_entries() * entry.bytes(); }
  [[nodiscard]] constexpr int blocks_per_sm() const {
    const int registers = words() <= 48 && entry.float_bytes == 4 ? 128 : (words() <= 72 ? 168 : 256);
    return greater(1, registers_per_sm / (registers * threads()));
  }
};

/// A bench is the scratch for one matrix at a time: its Progress, a sum of squares for each tile, and the working
/// matrices, padded to whole tiles.
struct TilesArguments {
  static constexpr int progress_bytes = 512;

  Batch batch;
  u8* scratch;
  i64 bench_bytes;
  i64 matrices_offset;
  int benches;
  int tiles_across;
  bool resets;  ///< this launch only sets each bench to its start
};

}  // namespace rudajit::expm
