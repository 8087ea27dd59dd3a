// The target's widest vectors, and what Clang's vector extensions do not give by themselves.
#pragma once

#include "common/choose.hpp"
#include "common/numbers.hpp"

#define RJ_INLINE __attribute__((always_inline))
#ifdef __x86_64__
#define RJ_VECTOR_OPERAND "+v"
#else
#define RJ_VECTOR_OPERAND "+w"
#endif

namespace rudajit::host {

#ifdef __AVX512F__
inline constexpr int vector_bytes = 64;
#define RJ_X86(NAME) __builtin_ia32_##NAME##512
#elif defined(__AVX2__)
inline constexpr int vector_bytes = 32;
#define RJ_X86(NAME) __builtin_ia32_##NAME##256
#else
inline constexpr int vector_bytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

inline constexpr int lanes = vector_bytes / 4;
inline constexpr int line_bytes = 64;

template <class T, int Count = vector_bytes / sizeof(T)>
using Vector __attribute__((vector_size(Count * sizeof(T)))) = T;

using Floats = Vector<float>;
using Ints = Vector<i32>;
using Words = Vector<u32>;
using Shorts = Vector<i16>;
using Bytes = Vector<u8>;
using SignedBytes = Vector<i8>;
using Chars = Vector<char>;  ///< what x86 builtins take

template <class To, class From>
RJ_FN To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class To, class From>
RJ_FN To convert(From from) {
  return __builtin_convertvector(from, To);
}

template <class T>
RJ_FN T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
RJ_FN void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class T>
RJ_FN Vector<T> splat(T value) {
  return value - Vector<T>{};
}

template <class T>
RJ_FN Vector<T> broadcast(const void* from) {
  return splat(load<T>(from));
}

RJ_FN constexpr u32 in_each_byte(u32 byte) { return byte * 0x01010101U; }

/// Shifts so that bit `from` lands on bit `to`.
RJ_FN Words move_bit(Words words, int from, int to) { return from > to ? words >> (from - to) : words << (to - from); }

/// Makes the compiler finish a value here, in a register. Without it, sums are reordered until they spill.
template <class T>
RJ_FN void settle(T& value) {
  asm volatile("" : RJ_VECTOR_OPERAND(value));
}

/// Hides how a value was made, so that the compiler does not repeat that work for each of its parts.
template <class T>
RJ_FN T opaque(T value) {
  asm("" : RJ_VECTOR_OPERAND(value));
  return value;
}

/// The bits of `set` where the mask has ones, and of `clear` elsewhere.
RJ_FN Words blend_bits(u32 mask, Words set, Words clear) {
#ifdef __AVX512F__
  // From the plain form, the compiler makes two instructions.
  return as<Words>(
      __builtin_ia32_pternlogd512_mask(as<Ints>(set), as<Ints>(clear), as<Ints>(splat(mask)), 0xe4, 0xffff));
#else
  return (set & mask) | (clear & ~mask);
#endif
}

template <class T, int... Index>
struct Indices {};
template <int Count>
using IndicesTo = __make_integer_seq<Indices, int, Count>;

RJ_FN Words lane_numbers() {
  return []<int... Index>(Indices<int, Index...>) { return Words{Index...}; }(IndicesTo<lanes>{});
}

template <class Pick, class V, int... Index>
RJ_FN V shuffle(V a, V b, Indices<int, Index...> /*all*/) {
  return __builtin_shufflevector(a, b, Pick{}(Index)...);
}

/// Element i is element `pick(i)` of a followed by b.
template <class V, class Pick>
RJ_FN V shuffle(V a, V b, Pick /*pick*/) {
  return shuffle<Pick>(a, b, IndicesTo<sizeof(V) / sizeof(a[0])>{});
}

/// Element j of vector i changes places with element i of vector j.
template <class V, int Side>
RJ_FN void transpose(V (&square)[Side]) {
  RJ_UNROLL
  for (int round = 1; round < Side; round *= 2) {
    V zipped[Side];
    RJ_UNROLL
    for (int i = 0; i < Side; i += 2) {
      const V a = square[i / 2];
      const V b = square[(i + Side) / 2];
      zipped[i] = shuffle(a, b, [](int j) { return j / 2 + j % 2 * Side; });
      zipped[i + 1] = shuffle(a, b, [](int j) { return (j + Side) / 2 + j % 2 * Side; });
    }
    RJ_UNROLL
    for (int i = 0; i < Side; ++i) square[i] = zipped[i];
  }
}

/// Leaves at the front one result for each Span neighbouring items, which have Width elements each.
template <int Span, int Width = 1, class V, int Count, class Combine>
RJ_FN void combine_neighbours(V (&values)[Count], const Combine& combine) {
  RJ_UNROLL
  for (int span = 2; span <= Span; span *= 2) {
    RJ_UNROLL
    for (int i = 0; i < divide_up(Count, span); ++i) {
      const V a = values[2 * i];
      const V b = values[2 * i + 1];
      values[i] = combine(shuffle(a, b, [](int j) { return 2 * j - j % Width; }),
                          shuffle(a, b, [](int j) { return 2 * j - j % Width + Width; }));
    }
  }
}

template <int Span, int Width = 1, class V, int Count>
RJ_FN void sum_neighbours(V (&values)[Count]) {
  combine_neighbours<Span, Width>(values, [](V a, V b) RJ_INLINE { return a + b; });
}

/// `from_f16` of each word's low half.
RJ_FN Floats widen_f16(Words bits) {
#if defined(__F16C__) || defined(__aarch64__)
  return convert<Floats>(as<Vector<_Float16, lanes>>(convert<Vector<u16, lanes>>(bits)));
#else
  const Words magnitude = bits & 0x7fffU;
  const Words normal = (magnitude << 13) + (magnitude >= 0x7c00U ? splat(224U << 23) : splat(112U << 23));
  const auto subnormal = as<Words>(convert<Floats>(as<Ints>(magnitude)) * 0x1p-24F);
  return as<Floats>((magnitude < 0x400U ? subnormal : normal) | (bits & 0x8000U) << 16);
#endif
}

/// `decode_float` of each word.
template <Encoding How>
RJ_FN Floats decode_floats(Words bits) {
  if constexpr (How == Encoding::f32) {
    return as<Floats>(bits);
  } else if constexpr (How == Encoding::f16) {
    return widen_f16(bits);
  } else if constexpr (How == Encoding::bf16) {
    return as<Floats>(bits << 16);
  } else if constexpr (How == Encoding::half_e8m0) {
    return as<Floats>(bits < 2 ? (bits + 1) << 21 : (bits - 1) << 23);
  } else {
    return bits == 127 ? Floats{} : widen_f16((bits & 127) << 7) * 128.0F;
  }
}

/// Starts `bytes` on their way to the cache. They may lie past a buffer's end: a prefetch never faults.
RJ_FN void prefetch(const void* first, int bytes) {
  for (int at = 0; at < bytes; at += line_bytes) __builtin_prefetch(static_cast<const u8*>(first) + at);
}

}  // namespace rudajit::host
