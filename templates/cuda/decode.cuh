// A lane's share of one step as numbers: f32, or pairs of 16-bit floats for the tensor cores.
#pragma once

#include "cuda/pair_table.cuh"
#include "cuda/values.cuh"

namespace rudajit::cuda {

/// The bits of a value other than 0 that the type holds exactly.
template <class Half>
RJ_FN constexpr u32 half_bits(float value) {
  constexpr bool is_f16 = same_type<Half, types::float16>;
  constexpr u32 one_binade = is_f16 ? 1024 : 128;
  u32 exponent = is_f16 ? 15 : 127;
  float magnitude = value < 0 ? -value : value;
  for (; magnitude >= 2; magnitude /= 2) ++exponent;
  for (; magnitude < 1; magnitude *= 2) --exponent;
  return (value < 0 ? 0x8000U : 0U) + exponent * one_binade + static_cast<u32>((magnitude - 1) * one_binade);
}

template <class Half, int Numerator, int Denominator = 1>
inline constexpr u32 constant_pair = half_bits<Half>(static_cast<float>(Numerator) / Denominator) * 0x10001U;

using Floats8 = Floats<8>;

template <class Half>
RJ_FN Words<4> round_to_pairs(const Floats8& values) {
  return Values<Half, 8>::of([&](int i) { return values.value[i]; }).words;
}

/// A byte is put into the mantissa of a float whose last place there is 1: one permute, and no conversion.
template <class Format, bool Plain = Format::layout.family == Family::floats>
struct Decoder : Record<Format> {
  using Base = Record<Format>;
  using Base::bias;
  using Base::format;
  using Base::layout;
  using Base::wide;
  using Table = PairTable<Format>;

  static constexpr int table_bytes = has_pair_table<Format> ? Table::bytes : layout.codebook_bytes;

  /// Fills what the other functions take as `codebook`. A sync_block() must follow.
  template <int Threads>
  static RJ_FN void fill_table(u8* codebook, u32 thread) {
    if constexpr (has_pair_table<Format>) {
      Table::template fill<Threads>(codebook, thread);
    } else {
      Base::template load_codebook<Threads>(codebook, thread);
    }
  }

  /// What lifted_pairs() adds to the levels of one of the span's pairs.
  template <class Half>
  static RJ_FN constexpr int pair_lift(int pair) {
    return ((same_type<Half, types::float16> ? 1024 : 128) >> Base::place_of_pair(pair)) + bias;
  }

  /// The weights, as the format's formula gives them.
  template <int Row, int Octet>
  [[nodiscard]] RJ_FN Floats8 values(const u8* codebook) const {
    Floats8 result = lifted_levels<Row, Octet>(codebook);
    RJ_UNROLL
    for (float& value : result.value) value = (value - lift) * scale_of<Row, Octet>() + minimum_of<Row, Octet>();
    return result;
  }

  /// Each level plus its pair_lift(), exactly. Wide levels do not fit bf16 in this way.
  template <class Half, int Row, int Octet>
  [[nodiscard]] RJ_FN Words<4> lifted_pairs(const u8* codebook) const {
    Words<4> pairs;
    if constexpr (layout.narrow) {
      static_for<4, 4 * Octet>([&](auto pair) {
        constexpr u32 exponents = constant_pair<Half, pair_lift<Half>(pair) - bias>;
        pairs.word[pair % 4] = this->template narrow_pair<Row, pair>() | kept(exponents);
      });
    } else {
      const Words<2> bytes = this->template levels<Row, Octet>(codebook);
      constexpr u32 exponent = same_type<Half, types::float16> ? 0x64 : 0x43;
      static_for<4>(
          [&](int i) { pairs.word[i] = ptx::permute(bytes.word[i / 2], exponent, i % 2 == 0 ? 0x4140 : 0x4342); });
    }
    return pairs;
  }

  /// The levels less `Centre`, exactly.
  template <class Half, int Row, int Octet, int Centre = 0>
  [[nodiscard]] RJ_FN Words<4> level_pairs(const u8* codebook) const {
    if constexpr (has_pair_table<Format>) {
      return Table::template look_up<Row, Octet>(*this, codebook);
    } else {
      Words<4> pairs = lifted_pairs<Half, Row, Octet>(codebook);
      static_for<4>(
          [&](auto i) { pairs.word[i] = less<Half, pair_lift<Half>(4 * Octet + i) + Centre>(pairs.word[i]); });
      return pairs;
    }
  }

  /// The weights, rounded once; or where `Rough`, with their scale and minimum rounded too.
  template <class Half, bool Rough, int Row, int Octet>
  [[nodiscard]] RJ_FN Words<4> pairs(const u8* codebook) const {
    constexpr bool is_bf16 = same_type<Half, types::bfloat16>;
    constexpr bool has_minimum = format.minimum_sign != 0;
    constexpr bool scale_fits = !has_minimum && format.subscale_bits == 0 &&
                                (is_bf16 ? bits_of(format.encoding) == 8 : format.encoding == Encoding::f16);
    const float scale = scale_of<Row, Octet>();
    const float minimum = minimum_of<Row, Octet>();
    // f16 has too little range for a scale that it does not hold exactly.
    if constexpr (scale_fits || (is_bf16 && (Rough || !has_minimum))) {
      constexpr int centre = has_minimum ? 1 << (format.code_bits - 1) : 0;  // keeps the two terms from cancelling
      constexpr u32 negative_zeros = 0x80008000U;
      const u32 factor = ptx::make_pair<Half>(scale, scale);
      const float rest = has_minimum ? minimum + centre * scale : scale - from_bf16(factor);
      const u32 rests = ptx::make_pair<Half>(rest, rest);
      Words<4> result = level_pairs<Half, Row, Octet, centre>(codebook);
      RJ_UNROLL
      for (u32& pair : result.word) {
        u32 addend = has_minimum ? rests : negative_zeros;
        if constexpr (!scale_fits && !Rough) addend = ptx::fma_pair<Half>(pair, rests, negative_zeros);
        pair = ptx::fma_pair<Half>(pair, factor, addend);
      }
      return result;
    } else {
      Floats8 result = lifted_levels<Row, Octet>(codebook);
      const float offset = has_pair_table<Format> ? minimum : minimum - lift * scale;
      RJ_UNROLL
      for (float& value : result.value) value = value * scale + offset;
      return round_to_pairs<Half>(result);
    }
  }

 private:
  static constexpr float lift = has_pair_table<Format> ? 0 : (wide ? 32768.0F : 128.0F) + bias;

  template <class Half, int Lift>
  static RJ_FN u32 less(u32 pair) {
    if constexpr (same_type<Half, types::float16> || !wide) {
      return ptx::fma_pair<Half>(pair, constant_pair<Half, 1>, constant_pair<Half, -Lift>);
    } else {
      // A byte's top bit reaches bf16's exponent, which doubles the levels from 0 up. Halve all; double the others.
      static_assert(Lift == 256);
      const u32 halved = ptx::fma_pair<Half>(pair, constant_pair<Half, 1, 2>, constant_pair<Half, -128>);
      const u32 lack = ptx::fma_relu_pair(pair, constant_pair<Half, -1, 2>, constant_pair<Half, 128>);
      return ptx::fma_pair<Half>(lack, constant_pair<Half, -1>, halved);
    }
  }

  template <int Row, int Octet>
  [[nodiscard]] RJ_FN float scale_of() const {
    return this->template scale<Row, Octet * layout.groups / 4>();
  }

  template <int Row, int Octet>
  [[nodiscard]] RJ_FN float minimum_of() const {
    return this->template minimum<Row, Octet * layout.groups / 4>();
  }

  /// Each level plus `lift`.
  template <int Row, int Octet>
  [[nodiscard]] RJ_FN Floats8 lifted_levels(const u8* codebook) const {
    Floats8 result;
    if constexpr (has_pair_table<Format>) {
      const Values<typename Table::Type, 8> levels{Table::template look_up<Row, Octet>(*this, codebook)};
      static_for<8>([&](int i) { result.value[i] = levels[i]; });
    } else {
      const Words<2> bytes = this->template levels<Row, Octet>(codebook);
      static_for<8>([&](auto i) {
        constexpr u32 byte = layout.byte_of(i % 4);
        constexpr u32 selector = wide ? 0x4505 | byte << 4 : 0x4055 | byte << 8;
        result.value[i] = bits_as<float>(ptx::permute(bytes.word[i / 4], wide ? 0x47 : 0x43, selector));
      });
    }
    return result;
  }
};

/// Plain floats would fill the registers, so they are read when they are needed.
template <class Format>
struct Decoder<Format, true> {
  static constexpr Layout format = Format::layout;
  static constexpr StepLayout layout{format};

  static constexpr int table_bytes = 0;

  const Words<4>* pieces;

  template <int Threads>
  static RJ_FN void fill_table(u8* /*codebook*/, u32 /*thread*/) {}
  RJ_FN void load(const u8* step, int lane) { pieces = reinterpret_cast<const Words<4>*>(step) + lane; }

  template <int Row, int Octet>
  [[nodiscard]] RJ_FN Floats8 values(const u8* /*codebook*/) const {
    constexpr int per_piece = 128 / format.code_bits;
    Floats8 result;
    RJ_UNROLL
    for (int first = 0; first < 8; first += per_piece) {
      const Words<4> piece = piece_at(Row * span_values + 8 * Octet + first);
      RJ_UNROLL
      for (int i = 0; i < per_piece; ++i) {
        const int bit = i * format.code_bits;
        result.value[first + i] = decode_float<format.encoding>(piece.word[bit / 32] >> bit % 32);
      }
    }
    return result;
  }

  template <class Half, bool Rough, int Row, int Octet>
  [[nodiscard]] RJ_FN Words<4> pairs(const u8* codebook) const {
    if constexpr (format.encoding == (same_type<Half, types::float16> ? Encoding::f16 : Encoding::bf16)) {
      return piece_at(Row * span_values + 8 * Octet);
    } else {
      return round_to_pairs<Half>(values<Row, Octet>(codebook));
    }
  }

 private:
  [[nodiscard]] RJ_FN Words<4> piece_at(int value) const { return pieces[value * format.code_bits / 128 * warp_size]; }
};

/// The first operands of two mma, from one octet of each row.
struct Fragments {
  Fragments() = default;
  RJ_FN Fragments(const Words<4>& even_row, const Words<4>& odd_row)
      : half{{even_row.word[0], odd_row.word[0], even_row.word[1], odd_row.word[1]},
             {even_row.word[2], odd_row.word[2], even_row.word[3], odd_row.word[3]}} {}

  u32 half[2][4];
};

template <class Half, bool Rough, int Octet, class Format>
RJ_FN Fragments weight_fragments(const Decoder<Format>& step, const u8* codebook) {
  return {step.template pairs<Half, Rough, 0, Octet>(codebook), step.template pairs<Half, Rough, 1, Octet>(codebook)};
}

}  // namespace rudajit::cuda
