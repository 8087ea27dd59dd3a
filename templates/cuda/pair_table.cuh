// The short way from codes to 16-bit floats for the families that look levels up: a table of finished pairs, in shared
// memory. An entry is a byte of two codes, or a grid's entry without its signs. It has a copy for each of the lanes
// that load together, so no two loads conflict.
#pragma once

#include "cuda/record.cuh"

namespace rudajit::cuda {

/// The same format, decoded through a table that takes the codebook's place in shared memory.
template <class Format, class Half>
struct WithPairTable : Format {
  static_assert(Record<Format>::layout.pair_table_bytes != 0, "this format has no pair table");
  static_assert(sizeof(typename Half::Storage) == 2, "a pair table holds f16 or bf16");
};

template <class Format>
struct PairTable {
  static constexpr int bytes = 0;
};

template <class Format, class Half>
class PairTable<WithPairTable<Format, Half>> {
  using Fields = Record<WithPairTable<Format, Half>>;
  static constexpr bool is_grid = Format::layout.family == Family::grid;
  static constexpr int pairs = is_grid ? Format::layout.entry_values / 2 : 1;  ///< of an entry
  static constexpr u32 entries = Fields::layout.pair_table_bytes / pair_entry_bytes;

 public:
  using Type = Half;
  static constexpr int bytes = entries * pair_entry_bytes;

  template <int Threads>
  static RJ_FN void fill(u8* table, u32 thread) {
    constexpr u32 vectors = pair_entry_bytes / 16;
    u32 codes[divide_up(entries, Threads)];
    RJ_UNROLL
    for (u32 i = 0; i * Threads < entries; ++i) {
      codes[i] = (i * Threads + thread) % entries;
      if constexpr (is_grid) codes[i] = Format::codebook()[codes[i]];
    }
    RJ_UNROLL
    for (u32 i = 0; i * Threads < entries; ++i) {
      if (i * Threads + thread >= entries) break;
      const Words<2> levels = Fields::look_up(codes[i]);
      const auto level = [&](int j) {
        return static_cast<float>(static_cast<int>((levels.word[j / 4] >> j % 4 * 8) & 255) - Fields::bias);
      };
      Words<4> vector;
      static_for<4>(
          [&](int j) { vector.word[j] = ptx::make_pair<Half>(level(j % pairs * 2), level(j % pairs * 2 + 1)); });
      auto* copies = reinterpret_cast<Words<4>*>(table) + (i * Threads + thread) * vectors;
      RJ_UNROLL
      for (u32 copy = 0; copy < vectors; ++copy) copies[copy ^ thread % vectors] = vector;
    }
  }

  /// An octet's levels.
  template <int Row, int Octet>
  static RJ_FN Words<4> look_up(const Fields& fields, const u8* table) {
    const u32 own = threadIdx.x * (4 * pairs) % pair_entry_bytes;
    Words<4> result;
    static_for<4 / pairs>([&](auto i) {
      constexpr int index = Octet * 4 / pairs + i;
      u32 offset = 0;
      if constexpr (entries == 256) {
        // A dot product picks the byte, scales it and adds the lane's offset, all in one instruction.
        offset =
            ptx::dot_bytes(fields.template index_bytes<Row, index / 4>(), u32{pair_entry_bytes} << index % 4 * 8, own);
      } else {
        offset = fields.template entry_index<Row, index, 7>() | own;
      }
      const auto entry = *reinterpret_cast<const Words<pairs>*>(table + offset);
      static_for<pairs>([&](int j) { result.word[i * pairs + j] = entry.word[j]; });
    });
    if constexpr (is_grid) flip<Octet>(result, fields.bits.words[Row]);
    return result;
  }

 private:
  /// The signs of neighbours are first moved 16 bits apart, by swapping two bits of each one's number.
  template <int Octet>
  static RJ_FN void flip(Words<4>& result, u32 signs) {
    static_assert(level_of<Format>(1 << (Format::layout.code_bits - 1)) == -level_of<Format>(0));
    const u32 apart = pairs == 2
                          ? ptx::permute(signs, 0, 0x3120)
                          : ptx::select_bits(0xf0f00f0fU, signs, ptx::select_bits(0xffffU, signs >> 12, signs << 12));
    static_for<4>([&](int j) {
      const int bit = j % 2 * 8 + (pairs == 2 ? 2 * Octet + j / 2 : j / 2 * 4 + Octet);
      result.word[j] ^= apart << (15 - bit) & 0x80008000U;
    });
  }
};

template <class Format>
inline constexpr bool has_pair_table = PairTable<Format>::bytes != 0;

}  // namespace rudajit::cuda
