// Three ways for a warp to multiply steps by a few rows of x.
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

  RJ_FN void flush(float* slot) const {
    RJ_UNROLL
    for (int i = 0; i < 4 * batches; ++i) {
      const u32 row = i / 4 * 8 + lane % 4 * 2 + i % 2;
      if (row < Rows) slot[row * tile_rows + lane / 4 * 2 + i / 2 % 2] = sums[i / 4][i % 4];
    }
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

  /// The sum of x over each of the lane's groups. As the second operand, a step of x has a column per half span, and
  /// a first operand of ones adds each up in the lanes that own it.
  RJ_FN void add_up(float (&totals)[groups], const X& x, int row) const {
    constexpr u32 one = constant_pair<Half, 1>;
    constexpr u32 ones[4] = {one, one, one, one};
    const Words<2> four = x.template read<Words<2>>(totals_offset, 0, row);
    float halves[4] = {};
    ptx::mma<Half>(halves, ones, four.word[0], four.word[1]);
    totals[groups - 1] = halves[1];
    totals[0] = groups == 1 ? halves[0] + halves[1] : halves[0];
  }

  template <int Group>
  RJ_FN void add_group(const Step& step, const u8* codebook, const X& x, const float (&totals)[Rows][groups]) {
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
        if constexpr (lifted) product -= Step::template pair_lift<Half> * totals[row][Group];
        sums[row][weight_row] += scale * product;
        if constexpr (has_minimum) sums[row][weight_row] += minimum * totals[row][Group];
      }
    });
  }

  RJ_FN void add(const Step& step, const u8* codebook, const X& x) {
    float totals[Rows][groups] = {};
    if constexpr (lifted || has_minimum) {
      RJ_UNROLL
      for (int row = 0; row < Rows; ++row) add_up(totals[row], x, row);
    }
    static_for<groups>([&](auto group) { add_group<group>(step, codebook, x, totals); });
  }

  RJ_FN void flush(float* slot) const { flush_spans(sums, slot, lane); }
};

}  // namespace rudajit::cuda
