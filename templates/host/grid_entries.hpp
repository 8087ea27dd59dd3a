// The codebook entries of a grid's chunk. `digits` has a quad's digits in the low bits of its bytes, and anything
// above.
#pragma once

#include "host/packed_layout.hpp"
#include "host/simd.hpp"

namespace rudajit::host {

#ifdef __AVX512VBMI__

/// Entries squeezed into 16 bits, as a table of low bytes and one of high bytes.
template <class Format>
struct alignas(vector_bytes) SplitCodebook {
  constexpr SplitCodebook() {
    for (int i = 0; i < 1 << Format::layout.entry_bits; ++i) {
      u32 entry = Format::codebook()[i];
      if constexpr (Format::layout.entry_values == 8) {
        entry = (entry | entry >> 2) & 0x0f0f0f0fU;
        entry = (entry | entry >> 4) & 0x00ff00ffU;
        entry |= entry >> 8;
      }
      low[i] = static_cast<u8>(entry);
      high[i] = static_cast<u8>(entry >> 8);
    }
  }

  u8 low[1 << Format::layout.entry_bits] = {};
  u8 high[1 << Format::layout.entry_bits] = {};
};

/// A permute looks 64 indices up among 128 bytes, so even 2,048 entries take less time than gathers would.
template <class Format>
class GridEntries {
 public:
  RJ_FN void open(const Words* chunk) {
#pragma nounroll
    for (int unit = 0; unit < chunk_units; unit += 2) {
      RJ_UNROLL
      for (int word = 0; word < packed.index_words; ++word) {
        const Index first(chunk, unit, word);
        const Index second(chunk, unit + 1, word);
        const Both low = look_up<layout.entry_bits>(codebook.low, first, second);
        const Both high = look_up<layout.entry_bits>(codebook.high, first, second);
        interleave(low.first, high.first, &pairs_[unit][2 * word]);
        interleave(low.second, high.second, &pairs_[unit + 1][2 * word]);
      }
    }
  }

  [[nodiscard]] RJ_FN Words digits(i64 unit, int quad) const {
    constexpr u64 digit_bits = 16 / layout.entry_values;
    const u64 first_bit = quad * 4 * digit_bits;
    // Where each byte's digit starts within its 64 bits, which hold two rows.
    const u64 starts = 0x2020202000000000 + first_bit % 32 * 0x0101010101010101 + digit_bits * 0x0302010003020100;
    return as<Words>(__builtin_ia32_vpmultishiftqb512(as<Chars>(splat(starts)), pairs_[unit][first_bit / 32]));
  }

 private:
  static constexpr Layout layout = Format::layout;
  static constexpr PackedLayout packed = packed_layout<Format>;
  static constexpr SplitCodebook<Format> codebook{};

  struct Index {
    RJ_FN Index(const Words* chunk, int unit, int word) : low(as<Chars>(chunk[packed.unit_at(unit) + word])) {
      is_set[0] = low < 0;
      RJ_UNROLL
      for (int plane = 0; plane < layout.entry_bits - 8; ++plane) {
        is_set[plane + 1] = as<Chars>(chunk[packed.high_bits_at(plane, word)] & in_each_byte(1U << unit)) != 0;
      }
    }

    Chars low;
    Chars is_set[layout.entry_bits - 7];  ///< for bit 7 onwards
  };

  struct Both {
    Chars first;
    Chars second;
  };

  /// By the low Bits bits of two indices, which share the loads of the table.
  template <int Bits>
  static RJ_FN Both look_up(const u8* table, const Index& first, const Index& second) {
    if constexpr (Bits == 7) {
      // Volatile, or the compiler would move the whole table out of the loop and onto the stack.
      const Chars lower = reinterpret_cast<const volatile Chars*>(table)[0];
      const Chars upper = reinterpret_cast<const volatile Chars*>(table)[1];
      return {__builtin_ia32_vpermi2varqi512(lower, first.low, upper),
              __builtin_ia32_vpermi2varqi512(lower, second.low, upper)};
    } else {
      const Both lower = look_up<Bits - 1>(table, first, second);
      const Both upper = look_up<Bits - 1>(table + (1 << (Bits - 1)), first, second);
      return {first.is_set[Bits - 8] ? upper.first : lower.first,
              second.is_set[Bits - 8] ? upper.second : lower.second};
    }
  }

  static RJ_FN void interleave(Chars low, Chars high, Chars* pairs) {
    pairs[0] = shuffle(low, high, [](int i) { return i / 4 * 4 + i % 4 / 2 + i % 2 * vector_bytes; });
    pairs[1] = shuffle(low, high, [](int i) { return i / 4 * 4 + 2 + i % 4 / 2 + i % 2 * vector_bytes; });
  }

  Chars pairs_[chunk_units][2 * packed.index_words];  ///< two entries of each row
};

#else

/// Entries with their first quad in the low halves of four bytes, and any second one in the high halves.
template <class Format>
struct SpreadCodebook {
  static constexpr u32 spread(u32 digits) {
    digits = (digits | digits << 8) & 0x00ff00ffU;
    return (digits | digits << 4) & 0x0f0f0f0fU;
  }

  constexpr SpreadCodebook() {
    for (int i = 0; i < 1 << Format::layout.entry_bits; ++i) {
      const u32 entry = Format::codebook()[i];
      entries[i] = static_cast<i32>(spread(entry & 0xffffU) | spread(entry >> 16) << 4);
    }
  }

  i32 entries[1 << Format::layout.entry_bits] = {};
};

RJ_FN Ints gather(const i32* table, Ints index) {
#ifdef __AVX512F__
  return __builtin_ia32_gathersiv16si(Ints{}, table, index, 0xffff, 4);
#elif defined(__AVX2__)
  return __builtin_ia32_gatherd_d256(Ints{}, table, index, splat(-1), 4);
#else
  return Ints{table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
#endif
}

template <class Format>
class GridEntries {
 public:
  RJ_FN void open(const Words* chunk) {
#pragma nounroll
    for (int u = 0; u < chunk_units; ++u) {
      RJ_UNROLL
      for (int word = 0; word < packed.index_words; ++word) {
        const Words low = chunk[packed.unit_at(u) + word];
        Words high{};
        for (int plane = 0; plane < layout.entry_bits - 8; ++plane) {
          high |= ((chunk[packed.high_bits_at(plane, word)] >> u) & in_each_byte(1)) << plane;
        }
        RJ_UNROLL
        for (int i = 0; i < 4; ++i) {
          const Words index = ((low >> 8 * i) & 0xffU) | (move_bit(high, 8 * i, 8) & 0xff00U);
          entries_[u][4 * word + i] = as<Words>(gather(codebook.entries, as<Ints>(index)));
        }
      }
    }
  }

  [[nodiscard]] RJ_FN Words digits(i64 unit, int quad) const {
    return entries_[unit][4 * quad / layout.entry_values] >> 4 * (quad % (layout.entry_values / 4));
  }

 private:
  static constexpr Layout layout = Format::layout;
  static constexpr PackedLayout packed = packed_layout<Format>;
  static constexpr SpreadCodebook<Format> codebook{};

  Words entries_[chunk_units][4 * packed.index_words];
};

#endif

}  // namespace rudajit::host
