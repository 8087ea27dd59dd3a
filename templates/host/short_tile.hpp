// `fast` for plain weights and many rows. Both sides are rounded to 12 bits, which x86 multiplies twice as fast as f32.
#pragma once

#include "host/float_chunk.hpp"
#include "host/rounding.hpp"

namespace rudajit::host {

/// One chunk of one strip, with a scale for each row.
template <class Format>
struct ShortChunk {
  RJ_FN void open(const Words* chunk, int units) {
    PlainChunk<Format> source;
    source.open(chunk, units);
    Ints magnitudes[4] = {};
#pragma nounroll
    for (int u = 0; u < units; ++u) {
      RJ_UNROLL
      for (int j = 0; j < unit_values; ++j)
        magnitudes[j % 4] = larger_magnitude(magnitudes[j % 4], source.unit(u).level(j));
    }
    for (int i = 1; i < 4; ++i) magnitudes[0] = __builtin_elementwise_max(magnitudes[0], magnitudes[i]);

    const Rounding<most_short_level, Floats> rounding(as<Floats>(magnitudes[0]));
    scale = rounding.scale;
#pragma nounroll
    for (int u = 0; u < units; ++u) {
      const auto unit = source.unit(u);
      RJ_UNROLL
      for (int j = 0; j < unit_values; j += 2) {
        pairs[(u * unit_values + j) / 2] = (rounding(unit.level(j)) & 0xffffU) | rounding(unit.level(j + 1)) << 16;
      }
    }
  }

  Words pairs[chunk_values / 2];
  Floats scale;
};

template <class Format, int Strips, int Rows>
struct ShortTile {
  static constexpr Record record = short_record;

  template <class Hook>
  static RJ_FN void add(Floats (&sums)[Rows][Strips], const ShortChunk<Format>* chunks, const u8* records, int units,
                        const Hook& each_unit) {
    Ints totals[Rows][Strips] = {};
#pragma nounroll
    for (int u = 0; u < units; ++u) {
      each_unit(u);
#pragma unroll 2
      for (i64 j = i64{u} * unit_values / 2; j < i64{u + 1} * unit_values / 2; ++j) {
        RJ_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Words x = broadcast<u32>(records + r * record.bytes() + 4 * j);
          RJ_UNROLL
          for (int s = 0; s < Strips; ++s) add_pair(totals[r][s], as<Shorts>(chunks[s].pairs[j]), as<Shorts>(x));
        }
      }
    }
    RJ_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Floats scale = broadcast<float>(records + r * record.bytes() + record.scale_at());
      RJ_UNROLL
      for (int s = 0; s < Strips; ++s) sums[r][s] += convert<Floats>(totals[r][s]) * chunks[s].scale * scale;
    }
  }

 private:
  static RJ_FN void add_pair([[maybe_unused]] Ints& total, [[maybe_unused]] Shorts weights, [[maybe_unused]] Shorts x) {
#ifdef __AVX512VNNI__
    // From the builtin, the compiler makes a multiplication and an addition.
    asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(weights), "v"(x));
#elif defined(RJ_X86)
    total += RJ_X86(pmaddwd)(weights, x);
    settle(total);
#else
    static_assert(Rows < 0, "plain weights are rounded only for AVX2 and AVX-512");
#endif
  }
};

}  // namespace rudajit::host
