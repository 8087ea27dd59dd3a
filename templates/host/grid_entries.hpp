// The codebook entries of a grid's unit. `digits(quad)` has a digit in the low bits of each byte, and anything above.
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
  RJ_FN GridEntries(const Words* chunk, int unit) {
    RJ_UNROLL
    for (int word = 0; word < packed.index_words; ++word) {
      const Index index{chunk, unit, word};
      const Bytes low = index.template look_up<layout.entry_bits>(codebook.low);
      const Bytes high = index.template look_up<layout.entry_bits>(codebook.high);
      pairs_[2 * word] = shuffle(low, high, [](int i) { return i / 4 * 4 + i % 4 / 2 + i % 2 * vector_bytes; });
      pairs_[2 * word + 1] = shuffle(low, high, [](int i) { return i / 4 * 4 + 2 + i % 4 / 2 + i % 2 * vector_bytes; });
    }
  }

  [[nodiscard]] RJ_FN Words digits(int quad) const {
    constexpr u64 digit_bits = 16 / layout.entry_values;
    const u64 first_bit = quad * 4 * digit_bits;
    // Where each byte's digit starts within its 64 bits, which hold two rows.
    const u64 starts = 0x2020202000000000 + first_bit % 32 * 0x0101010101010101 + digit_bits * 0x0302010003020100;
    return as<Words>(__builtin_ia32_vpmultishiftqb512(as<Chars>(splat(starts)), as<Chars>(pairs_[first_bit / 32])));
  }

 private:
  static constexpr Layout layout = Format::layout;
  static constexpr PackedLayout packed = packed_layout<Format>;
  static constexpr SplitCodebook<Format> codebook{};

  struct Index {
    const Words* chunk;
    int unit;
    int word;

    /// By the index's low Bits bits.
    template <int Bits>
    [[nodiscard]] RJ_FN Bytes look_up(const u8* table) const {
      const auto low = as<Chars>(chunk[packed.unit_at(unit) + word]);
      if constexpr (Bits == 7) {
        return as<Bytes>(__builtin_ia32_vpermi2varqi512(load<Chars>(table), low, load<Chars>(table + vector_bytes)));
      } else {
        const Bytes lower = look_up<Bits - 1>(table);
        const Bytes upper = look_up<Bits - 1>(table + (1 << (Bits - 1)));
        if constexpr (Bits == 8) return low < 0 ? upper : lower;
        const auto high = as<Bytes>(chunk[packed.high_bits_at(Bits - 9, word)]);
        return (high & static_cast<u8>(1 << unit)) != 0 ? upper : lower;
      }
    }
  };

  Bytes pairs_[2 * packed.index_words];  ///< two entries of each row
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
  RJ_FN GridEntries(const Words* chunk, int unit) {
    RJ_UNROLL
    for (int word = 0; word < packed.index_words; ++word) {
      const Words low = chunk[packed.unit_at(unit) + word];
      Words high{};
      for (int plane = 0; plane < layout.entry_bits - 8; ++plane) {
        high |= ((chunk[packed.high_bits_at(plane, word)] >> unit) & in_each_byte(1)) << plane;
      }
      RJ_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Words index = ((low >> 8 * i) & 0xffU) | (move_bit(high, 8 * i, 8) & 0xff00U);
        entries_[4 * word + i] = as<Words>(gather(codebook.entries, as<Ints>(index)));
      }
    }
  }

  [[nodiscard]] RJ_FN Words digits(int quad) const {
    return entries_[4 * quad / layout.entry_values] >> 4 * quad % layout.entry_values;
  }

 private:
  static constexpr Layout layout = Format::layout;
  static constexpr PackedLayout packed = packed_layout<Format>;
  static constexpr SpreadCodebook<Format> codebook{};

  Words entries_[4 * packed.index_words];
};

#endif

}  // namespace rudajit::host
