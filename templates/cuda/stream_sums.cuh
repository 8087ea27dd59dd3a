// The ways for a warp to multiply steps by a few rows of x.
//
// Each has add(step, codebook, x) and flush(slot), which writes the sums to slot[row of x][16 weight rows].

#pragma once

#include "cuda/decode.cuh"

namespace rudajit::cuda {

/// An offset that is worked out once. The compiler would repeat the arithmetic in every step, but not a shuffle.
RJ_FN int settled(int offset, u32 lane) { return ptx::shuffle(offset, static_cast<int>(lane)); }

/// One step of plain rows of x in shared memory.
template <class Operand>
struct StepOfX {
  static constexpr int value_bytes = sizeof(typename Operand::Storage);

  const u8* ring;
  int start;
  int pitch;

  /// Of the span's value j, less `start`.
  static RJ_FN int offset_of(u32 row, u32 span, u32 j, int pitch) {
    return static_cast<int>(row * pitch + column_of(span, j) * value_bytes);
  }

  /// From the value at `offset`, j values and some rows further on. No bit of j is set in that value's own number.
  template <class T = Words<4>>
  [[nodiscard]] RJ_FN T read(int offset, int j, int more_rows) const {
    return *reinterpret_cast<const T*>(ring + more_rows * pitch + ((start + offset) ^ j * value_bytes));
  }
};

/// Adds up the four lanes that share two weight rows.
template <int Rows>
RJ_FN void flush_spans(const float (&sums)[Rows][2], float* slot, u32 lane) {
  RJ_UNROLL
  for (int row = 0; row < Rows; ++row) {
    // Each lane passes one of its two sums on, so two shuffles do for both.
    const bool odd = lane % 2 != 0;
    float sum = (odd ? sums[row][1] : sums[row][0]) + ptx::shuffle_xor(odd ? sums[row][0] : sums[row][1], 1);
    sum += ptx::shuffle_xor(sum, 2);
    if (lane % 4 < 2) slot[row * tile_rows + lane / 4 * 2 + lane % 4] = sum;
  }
}

/// From the tensor cores' sums, with 8 rows of x in each batch.
template <int Rows, int Batches>
RJ_FN void flush_batches(const float (&sums)[Batches][4], float* slot, u32 lane) {
  RJ_UNROLL
  for (int i = 0; i < 4 * Batches; ++i) {
    const u32 row = i / 4 * 8 + lane % 4 * 2 + i % 2;
    if (row < Rows) slot[row * tile_rows + lane / 4 * 2 + i / 2 % 2] = sums[i / 4][i % 4];
  }
}

/// Plain f32 arithmetic: exact for every activation type, and all that sm_75 needs.
template <class Format, int Rows>
struct FloatSums {
  using X = StepOfX<types::float32>;

  u32 lane;
  int pitch;
  int offset = settled(X::offset_of(0, lane % 4, 0, pitch), lane);
  float sums[Rows][2] = {};

  RJ_FN void add(const Decoder<Format>& step, const u8* codebook, const X& x) {
    static_for<4>([&](auto octet) {
      const Floats8 weights[2] = {step.template values<0, octet>(codebook), step.template values<1, octet>(codebook)};
      RJ_UNROLL
      for (int vector = 0; vector < 2; ++vector) {
        RJ_UNROLL
        for (int row = 0; row < Rows; ++row) {
          const Words<4> values = x.read(offset, 8 * octet + 4 * vector, row);
          RJ_UNROLL
          for (int i = 0; i < 8; ++i) {
            sums[row][i % 2] += weights[i % 2].value[4 * vector + i / 2] * bits_as<float>(values.word[i / 2]);
          }
        }
      }
    });
  }

  RJ_FN void flush(float* slot) const { flush_spans(sums, slot, lane); }
};

/// Tensor cores on scaled weights, 8 rows of x at a time.
template <class Format, class Half, int Rows, bool Rough>
struct WeightSums {
  using X = StepOfX<Half>;
  static constexpr int batches = divide_up(Rows, 8);

  u32 lane;
  int pitch;
  int offset = settled(X::offset_of(lane / 4 % Rows, lane % 4, 0, pitch), lane);
  float sums[batches][4] = {};

  RJ_FN void add(const Decoder<Format>& step, const u8* codebook, const X& x) {
    static_for<4>([&](auto octet) {
      const Fragments weights = weight_fragments<Half, Rough, octet>(step, codebook);
      RJ_UNROLL
      for (int batch = 0; batch < batches; ++batch) {
        const Words<4> values = x.read(offset, 8 * octet, 8 * batch);
        ptx::mma<Half>(sums[batch], weights.half[0], values.word[0], values.word[1]);
        ptx::mma<Half>(sums[batch], weights.half[1], values.word[2], values.word[3]);
      }
    });
  }

  RJ_FN void flush(float* slot) const { flush_batches<Rows>(sums, slot, lane); }
};

/// Tensor cores with the accuracy of f32, 8 rows of x at a time. Each number is a TF32 and a small rest, and only the
/// product of two rests is left out.
template <class Format, int Rows>
struct SplitSums {
  using X = StepOfX<types::float32>;
  static constexpr int batches = Rows / 8;
  static constexpr bool weights_fit = Format::layout.family == Family::floats && Format::layout.code_bits == 16;

  u32 lane;
  int pitch;
  int offset = settled(X::offset_of(0, lane % 4, 0, pitch), lane);
  float sums[batches][4] = {};
  float rest_sums[batches][4] = {};

  static RJ_FN u32 rest_of(u32 bits) { return bits_as<u32>(bits_as<float>(bits) - bits_as<float>(bits & tf32_bits)); }

  RJ_FN void add(const Decoder<Format>& step, const u8* codebook, const X& x) {
    // The tensor cores round towards zero, which would add up over a long row.
    float step_sums[batches][4] = {};
    static_for<4>([&](auto octet) {
      const Floats8 weights[2] = {step.template values<0, octet>(codebook), step.template values<1, octet>(codebook)};
      static_for<4>([&](int pair) {
        u32 own[4];
        u32 rests[4];
        static_for<4>([&](int i) {
          own[i] = bits_as<u32>(weights[i % 2].value[2 * pair + i / 2]);
          rests[i] = rest_of(own[i]);
        });
        static_for<batches>([&](int batch) {
          const Words<4> values = x.read(offset, 8 * octet + pair / 2 * 4, 8 * batch + static_cast<int>(lane / 4));
          const u32* two = values.word + pair % 2 * 2;
          ptx::mma_tf32(rest_sums[batch], own, rest_of(two[0]), rest_of(two[1]));
          ptx::mma_tf32(step_sums[batch], own, two[0], two[1]);
          if constexpr (!weights_fit) ptx::mma_tf32(rest_sums[batch], rests, two[0], two[1]);
        });
      });
    });
    static_for<4 * batches>([&](int i) { sums[i / 4][i % 4] += step_sums[i / 4][i % 4]; });
  }

  /// The rest of an infinity is NaN.
  RJ_FN void flush(float* slot) {
    static_for<4 * batches>([&](int i) {
      if (isfinite(sums[i / 4][i % 4])) sums[i / 4][i % 4] += rest_sums[i / 4][i % 4];
    });
    flush_batches<Rows>(sums, slot, lane);
  }
};

/// Tensor cores on the integer levels, 2 rows of x at a time; the scales go on the sums, so no weight is rounded.
/// The spans have different scales and must not mix. Columns 2t and 2t + 1 of the second operand therefore hold x
/// for span t alone, and zeros elsewhere, which leaves each lane with just the sums of its own span.
template <class Format, class Half, int Rows>
struct LevelSums {
  using X = StepOfX<Half>;
  using Step = Decoder<Format>;
  static constexpr int batches = divide_up(Rows, 2);
  static constexpr int groups = Step::layout.groups;
  static constexpr bool has_minimum = Format::layout.minimum_sign != 0;
  /// Taking the lift off the sums is cheaper than off each level. That of f16 is too large for the sums' precision.
  static constexpr bool lifted = same_type<Half, types::bfloat16> && !Step::wide && !has_pair_table<Format>;
  static constexpr int buffers = batches == 1 ? 2 : 1;

  u32 lane;
  int pitch;
  /// Below 0 in the lanes that hold no x.
  int offset =
      settled(lane / 8 == lane % 4 && lane % 8 < 4 * Rows ? X::offset_of(lane / 4 % 2, lane % 4, 0, pitch) : -1, lane);
  int totals_offset = settled(X::offset_of(0, lane / 8, lane % 8 * 4, pitch), lane);
  u32 lifts[2] = {lifts_of(0), lifts_of(1)};
  float sums[Rows][2] = {};
  Words<4> values[buffers][batches] = {};  ///< stay zero in the lanes that hold no x

  template <int Row, int Octet>
  static RJ_FN Words<4> levels_of(const Step& step, const u8* codebook) {
    if constexpr (lifted) {
      return step.template lifted_pairs<Half, Row, Octet>(codebook);
    } else {
      return step.template level_pairs<Half, Row, Octet>(codebook);
    }
  }

  /// The sums of a row of x over each of the lane's groups.
  struct Totals {
    float lifted[groups];  ///< of each value times its level's lift
    float plain[groups];
  };

  /// Of a pair of the four values that the lane gives to add_up().
  [[nodiscard]] RJ_FN u32 lifts_of(int half) const {
    const auto lift = static_cast<float>(Step::template pair_lift<Half>(static_cast<int>(lane % 4 * 2) + half));
    const u32 pair = ptx::make_pair<Half>(lift, lift);
    return Step::layout.narrow ? settled(static_cast<int>(pair), lane) : pair;
  }

  /// As the second operand, a step of x has a column per half span, which is added up in the lanes that own it.
  [[nodiscard]] RJ_FN Totals add_up(const X& x, int row) const {
    constexpr u32 ones = constant_pair<Half, 1>;
    const Words<2> four = x.template read<Words<2>>(totals_offset, 0, row);
    float halves[4] = {};
    ptx::mma<Half>(halves, {lifts[0], ones, lifts[1], ones}, four.word[0], four.word[1]);
    if constexpr (groups == 1) {
      return {{halves[0] + halves[1]}, {halves[2] + halves[3]}};
    } else {
      return {{halves[0], halves[1]}, {halves[2], halves[3]}};
    }
  }

  template <int Group>
  RJ_FN void add_group(const Step& step, const u8* codebook, const X& x, const Totals (&totals)[Rows]) {
    float products[batches][4] = {};
    static_for<4 / groups, Group * 4 / groups>([&](auto octet) {
      const Fragments levels{levels_of<0, octet>(step, codebook), levels_of<1, octet>(step, codebook)};
      RJ_UNROLL
      for (int batch = 0; batch < batches; ++batch) {
        Words<4>& vector = values[octet % buffers][batch];
        if (offset >= 0) vector = x.read(offset, 8 * octet, 2 * batch);
        ptx::mma<Half>(products[batch], levels.half[0], vector.word[0], vector.word[1]);
        ptx::mma<Half>(products[batch], levels.half[1], vector.word[2], vector.word[3]);
      }
    });
    static_for<2>([&](auto weight_row) {
      const float scale = step.template scale<weight_row, Group>();
      const float minimum = step.template minimum<weight_row, Group>();
      RJ_UNROLL
      for (int row = 0; row < Rows; ++row) {
        float product = products[row / 2][2 * weight_row + row % 2];
        if constexpr (lifted) product -= totals[row].lifted[Group];
        sums[row][weight_row] += scale * product;
        if constexpr (has_minimum) sums[row][weight_row] += minimum * totals[row].plain[Group];
      }
    });
  }

  RJ_FN void add(const Step& step, const u8* codebook, const X& x) {
    Totals totals[Rows] = {};
    if constexpr (lifted || has_minimum) {
      RJ_UNROLL
      for (int row = 0; row < Rows; ++row) totals[row] = add_up(x, row);
    }
    static_for<groups>([&](auto group) { add_group<group>(step, codebook, x, totals); });
  }

  RJ_FN void flush(float* slot) const { flush_spans(sums, slot, lane); }
};

}  // namespace rudajit::cuda
