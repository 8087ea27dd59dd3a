// A lane's share of one step, in registers: its fields, and each family's way from codes to levels.
#pragma once

#include "cuda/bit_string.cuh"
#include "cuda/ptx.cuh"
#include "cuda/step_layout.hpp"

namespace rudajit::cuda {

/// A constant that stays in its register, where the compiler would set a plain one up again for each use.
RJ_FN u32 kept(u32 constant) { return constant + threadIdx.y; }  // blocks have one axis

/// Below, `Row` is 0 or 1, and an octet is 8 of the span's values.
template <class Format>
struct Record {
  static constexpr Layout format = Format::layout;
  static constexpr StepLayout layout{format};
  /// Levels come as unsigned bytes, with `bias` added. Most leave the top bit clear, which bf16 has a shortcut for.
  static constexpr bool wide = level_range<Format>().most >= 64 || level_range<Format>().least < -64;
  static constexpr bool looks_up = format.family == Family::table || format.family == Family::grid;
  static constexpr int bias = wide ? 128 : 64 * looks_up + format.zero;

  BitString<layout.record_bytes> bits;
  BitString<layout.scale_entry_bytes> scales;

  RJ_FN void load(const u8* step, int lane) {
    bits.load([&](auto start) {
      constexpr int first = layout.record_offset(0, start);
      constexpr int piece = layout.record_offset(1, start) - first;
      return step + static_cast<u32>(lane) * static_cast<u64>(piece) + first;
    });
    const u32 entry = static_cast<u32>(lane) / layout.spans_per_scale;
    scales.load(
        [&](int /*start*/) { return step + entry * static_cast<u64>(layout.scale_entry_bytes) + layout.scales_start; });
  }

  template <int Row, int Group>
  [[nodiscard]] RJ_FN float scale() const {
    const float outer = float_scale<Row, Group % layout.scales_per_span>();
    if constexpr (format.subscale_bits == 0) {
      return outer * format.unit;
    } else {
      constexpr int start = small_start<Row> + layout.subscales_start + Group * format.subscale_bits;
      return outer * bits.template scaled_field<start, format.subscale_bits>(format.unit * format.subscale_step,
                                                                             format.unit * format.subscale_base);
    }
  }

  /// What is added to each scaled level.
  template <int Row, int Group>
  [[nodiscard]] RJ_FN float minimum() const {
    if constexpr (format.minimum_sign == 0) {
      return -0.0F;  // adding it changes nothing, so it compiles to nothing
    } else if constexpr (format.subminimum_bits == 0) {
      return float_scale<Row, layout.scales_per_span>() * format.minimum_sign;
    } else {
      constexpr int start = small_start<Row> + layout.subminima_start + Group * format.subminimum_bits;
      return float_scale<Row, layout.scales_per_span>() *
             bits.template scaled_field<start, format.subminimum_bits>(format.minimum_sign, -0.0F);
    }
  }

  /// Value i of each four is in byte layout.byte_of(i).
  template <int Row, int Octet>
  [[nodiscard]] RJ_FN Words<2> levels(const u8* codebook) const {
    if constexpr (format.family == Family::affine) {
      return {{affine_quad<Row, 2 * Octet>(), affine_quad<Row, 2 * Octet + 1>()}};
    } else if constexpr (format.family == Family::base3) {
      return {{trit_quad<8 * Row + 2 * Octet>(), trit_quad<8 * Row + 2 * Octet + 1>()}};
    } else if constexpr (format.family == Family::table) {
      return look_up(bits.words[Row * layout.row_words + Octet]);
    } else if constexpr (format.entry_values == 4) {
      return {{grid_quad<Row, 2 * Octet>(codebook), grid_quad<Row, 2 * Octet + 1>(codebook)}};
    } else {
      return look_up(grid_codes<Row, Octet>(codebook));
    }
  }

  /// How many bits above its place in levels() narrow_pair() leaves a code. The pattern repeats every 8 pairs.
  static RJ_FN constexpr int place_of_pair(int pair) {
    constexpr int bits_per_shift = 2 + 2 * format.code_bits;
    constexpr bool narrow = layout.narrow;
    return narrow ? bit_of_pair(pair) % bits_per_shift : 0;
  }

  /// Two narrow codes, in the low 7 bits of each half. Several pairs share each shift.
  template <int Row, int Pair>
  [[nodiscard]] RJ_FN u32 narrow_pair() const {
    u32 word = bits.words[Row * layout.row_words + Pair * layout.low_bits / 16];
    if constexpr (format.code_bits == 3) {
      constexpr int quad = Pair / 2 & ~2;
      word = ptx::select_bits(0x33333333U, plane<Row * layout.row_words, 2, quad, 0>(), high_plane<Row, quad, 2>());
    }
    constexpr int to = place_of_pair(Pair) + format.code_step - 1;
    return bits.template move_bits<bit_of_pair(Pair), to>(word) & ((1U << format.code_bits) - 1) * 0x10001U << to;
  }

  /// Copies a grid's codebook to shared memory, a word per entry.
  template <int Threads>
  static RJ_FN void load_codebook(u8* codebook, u32 thread) {
    if constexpr (format.family == Family::grid) {
      constexpr u32 entries = 1U << format.entry_bits;
      u32 digits[divide_up(entries, Threads)];
      RJ_UNROLL
      for (u32 i = 0; i * Threads < entries; ++i) digits[i] = Format::codebook()[(i * Threads + thread) % entries];
      RJ_UNROLL
      for (u32 i = 0; i * Threads < entries; ++i) {
        if constexpr (format.entry_values == 4) digits[i] = look_up(digits[i]).word[0];
        if (i * Threads + thread < entries) reinterpret_cast<u32*>(codebook)[i * Threads + thread] = digits[i];
      }
    }
  }

  /// The levels of 8 codes, a nibble each. Those of a grid must be below 8.
  static RJ_FN Words<2> look_up(u32 codes) {
    if constexpr (format.family == Family::table) {
      return lookup_16(codes);
    } else {
      return lookup_8<table_word(0), table_word(4)>(codes);
    }
  }

  /// A grid's codebook index, times 2 to the `Shift`.
  template <int Row, int Entry, int Shift>
  [[nodiscard]] RJ_FN u32 entry_index() const {
    return bits.template field<small_start<Row> + Entry * format.entry_bits, format.entry_bits, Shift>();
  }

  /// Four bytes of a table's codes, or of a grid's indices.
  template <int Row, int Word>
  [[nodiscard]] RJ_FN u32 index_bytes() const {
    constexpr int start = format.family == Family::grid ? small_start<Row> : 32 * Row * layout.row_words;
    return bits.template field<start + 32 * Word, 32>();
  }

 private:
  template <int Row>
  static constexpr int small_start = layout.small_start + Row * layout.small_bits;

  template <int Row, int Index>
  [[nodiscard]] RJ_FN float float_scale() const {
    constexpr int width = bits_of(format.encoding);
    return decode_float<format.encoding>(
        scales.template field<Row * layout.scale_entry_bytes * 4 + Index * width, width>());
  }

  /// One plane of four values, moved to bit `To` of each byte, among bits that mean nothing.
  template <int FirstWord, int Width, int Quad, int To>
  [[nodiscard]] RJ_FN u32 plane() const {
    constexpr int per_byte = 8 / Width;
    return bits.template move_bits<Quad % per_byte * Width, To>(bits.words[FirstWord + Quad / per_byte]);
  }

  template <int Row, int Quad, int To>
  [[nodiscard]] RJ_FN u32 high_plane() const {
    constexpr int width = format.code_bits - layout.low_bits;
    return plane<Row * layout.row_words + layout.low_bits, width, layout.high_place_of(Quad), To>();
  }

  /// Where narrow_pair() finds a pair in its word. The two planes of three bits are joined to nibbles first.
  static RJ_FN constexpr int bit_of_pair(int pair) {
    constexpr int width = format.code_bits;
    return pair % 2 * 8 + (width == 3 ? pair & 4 : pair / 2 * width % 8);
  }

  template <int Row, int Quad>
  [[nodiscard]] RJ_FN u32 affine_quad() const {
    static_assert(format.code_step == 1 || format.code_step == 2);
    constexpr int lowest = format.code_step - 1;
    constexpr int high_bits = format.code_bits - layout.low_bits;
    constexpr u32 low_mask = ((1U << layout.low_bits) - 1) * 0x01010101U << lowest;
    const u32 low = plane<Row * layout.row_words, layout.low_bits, Quad, lowest>() & low_mask;
    if constexpr (high_bits == 0) {
      return low;
    } else {
      constexpr int to = lowest + layout.low_bits;
      constexpr u32 high_mask = ((1U << high_bits) - 1) * 0x01010101U << to;
      return low | (high_plane<Row, Quad, to>() & high_mask);
    }
  }

  /// As Trit does it, for two bytes at a time in the halves of a word.
  template <int Quad>
  [[nodiscard]] RJ_FN u32 trit_quad() const {
    constexpr u32 low_bytes = 0x00ff00ffU;
    const u32 packed = bits.words[Quad / 5];
    u32 even = (packed & low_bytes) * power_of_three(Quad % 5);
    u32 odd = ptx::permute(packed, 0, 0x4341) * power_of_three(Quad % 5);
    if constexpr (Quad / 5 == trit_words) {
      even = (packed & 255) * (1U | 9U << 16);
      odd = even * 3;
    }
    return ptx::permute((even & low_bytes) * 3, (odd & low_bytes) * 3, 0x7351);
  }

  template <int Row, int Entry>
  [[nodiscard]] RJ_FN u32 grid_entry(const u8* codebook) const {
    return *reinterpret_cast<const u32*>(codebook + entry_index<Row, Entry, 2>());
  }

  /// load_codebook() has turned the entry into four levels above 0, so only their signs are left to do.
  template <int Row, int Quad>
  [[nodiscard]] RJ_FN u32 grid_quad(const u8* codebook) const {
    static_assert(format.flip_span == 1 && !wide && level_of<Format>(8) == -level_of<Format>(0));
    const u32 positive = grid_entry<Row, Quad>(codebook);
    const u32 flipped = ptx::permute(bits.template move_bits<Quad, 7>(bits.words[Row]), 0, 0xba98);
    return positive - 2 * (positive & flipped & (bias - 1) * 0x01010101U);
  }

  template <int Row, int Octet>
  [[nodiscard]] RJ_FN u32 grid_codes(const u8* codebook) const {
    static_assert(format.code_bits == 3);
    const u32 digits = grid_entry<Row, Octet>(codebook);
    constexpr int flip_bit = format.code_bits - 1;
    if constexpr (format.flip_span == 1) {
      return digits | (bits.template move_bits<Octet, flip_bit>(bits.words[Row]) & 0x11111111U << flip_bit);
    } else {
      constexpr int start = small_start<Row> + layout.flips_start + 8 * Octet / format.flip_span;
      return digits + bits.template field<start, 1>() * (0x11111111U << flip_bit);
    }
  }

  static RJ_FN constexpr u32 table_byte(int stored) {
    int code = stored;
    for (int i = 0; format.family == Family::table && i < 16; ++i) {
      if (stored_table_code(i) == static_cast<u32>(stored)) code = i;
    }
    return static_cast<u32>(level_of<Format>(code) + bias);
  }

  static RJ_FN constexpr u32 table_word(int first) {
    return table_byte(first) | table_byte(first + 1) << 8 | table_byte(first + 2) << 16 | table_byte(first + 3) << 24;
  }

  /// Looks in both halves of the table. The wrong half gives its byte's top bit eight times over; the upper half is
  /// stored with that already mixed in, which leaves its own top bits clear.
  static RJ_FN Words<2> lookup_16(u32 codes) {
    constexpr auto upper = [](int first) {
      return table_word(first + 8) ^ ((table_word(first) >> 7) & 0x01010101U) * 255;
    };
    static_assert(((upper(0) | upper(4)) & 0x80808080U) == 0,
                  "levels that differ in the last code bit must share a sign");
    const Words<2> low = lookup_8<table_word(0), table_word(4)>(codes);
    const Words<2> high = lookup_8<upper(0), upper(4)>(codes ^ 0x88888888U);
    // Narrow levels leave zeros, and a sum can run on the multiplier, which has less to do.
    if constexpr (wide) return {{low.word[0] ^ high.word[0], low.word[1] ^ high.word[1]}};
    return {{low.word[0] + high.word[0], low.word[1] + high.word[1]}};
  }

  template <u32 Low, u32 High>
  static RJ_FN Words<2> lookup_8(u32 codes) {
    return {{ptx::permute(kept(Low), High, codes), ptx::permute(kept(Low), High, codes >> 16)}};
  }
};

}  // namespace rudajit::cuda
