// The table family's short way to bf16: one load per byte of two codes.
#pragma once

#include "cuda/record.cuh"

namespace rudajit::cuda {

/// The same format, decoded through a table that takes the codebook's place in shared memory.
template <class Format>
struct WithPairTable : Format {
  static_assert(Format::layout.family == Family::table, "only the table family has a pair table");
};

template <class Format>
inline constexpr bool has_pair_table = false;
template <class Format>
inline constexpr bool has_pair_table<WithPairTable<Format>> = true;

template <bool Wanted, class Format>
struct PairTableChoice {
  using Type = Format;
};
template <class Format>
struct PairTableChoice<true, Format> {
  using Type = WithPairTable<Format>;
};

/// Each lane has a copy in its own bank, so no two loads conflict.
template <class Format, int Threads>
RJ_FN void fill_pair_table(u8* table, u32 thread) {
  constexpr u32 vectors_per_entry = warp_size / 4;
  RJ_UNROLL
  for (u32 first = 0; first < pair_table_bytes / 16; first += Threads) {
    const u32 codes = (first + thread) / vectors_per_entry;
    const u32 levels = Record<Format>::lookup_16(codes).word[0];
    const auto level = [&](int i) {
      return static_cast<float>(static_cast<int>((levels >> 8 * i) & 255) - Record<Format>::bias);
    };
    const u32 pair = ptx::make_pair<types::bfloat16>(level(0), level(1));
    if (codes < 256) reinterpret_cast<Words<4>*>(table)[first + thread] = {{pair, pair, pair, pair}};
  }
}

RJ_FN Words<4> look_up_pairs(const u8* table, u32 codes) {
  constexpr u32 entry_bytes = 4 * warp_size;
  Words<4> pairs;
  RJ_UNROLL
  for (int i = 0; i < 4; ++i) {
    // A dot product picks the byte, scales it and adds the lane's offset, all in one instruction.
    pairs.word[i] =
        *reinterpret_cast<const u32*>(table + ptx::dot_bytes(codes, entry_bytes << 8 * i, threadIdx.x % warp_size * 4));
  }
  return pairs;
}

}  // namespace rudajit::cuda
