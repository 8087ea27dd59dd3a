// The floating-point types of activations, weights and scales, and their conversions.
#pragma once

#include "common/base.hpp"

namespace rudajit {

RJ_FN float from_f16(u32 bits) {
#ifdef __CUDACC_RTC__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(bits)));
  return value;
#else
  return static_cast<float>(bits_as<_Float16>(static_cast<u16>(bits)));
#endif
}

RJ_FN u16 to_f16(float value) {
#ifdef __CUDACC_RTC__
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  return bits_as<u16>(static_cast<_Float16>(value));
#endif
}

RJ_FN float from_bf16(u32 bits) { return bits_as<float>(bits << 16); }

/// Rounds to nearest, ties to even.
RJ_FN u16 to_bf16(float value) {
  const u32 bits = bits_as<u32>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fff;  // the carry would turn some NaNs into numbers
  return static_cast<u16>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

/// The element types of tensors, in the order of the public DType.
enum class Element : int { float32, float16, bfloat16 };

/// The same as comptime parameters. `Storage` is what lies in memory.
namespace types {

struct float32 {
  using Storage = float;
  static constexpr Element element = Element::float32;
  static RJ_FN float widen(float stored) { return stored; }
  static RJ_FN float narrow(float value) { return value; }
};

struct float16 {
  using Storage = u16;
  static constexpr Element element = Element::float16;
  static RJ_FN float widen(u16 stored) { return from_f16(stored); }
  static RJ_FN u16 narrow(float value) { return to_f16(value); }
};

struct bfloat16 {
  using Storage = u16;
  static constexpr Element element = Element::bfloat16;
  static RJ_FN float widen(u16 stored) { return from_bf16(stored); }
  static RJ_FN u16 narrow(float value) { return to_bf16(value); }
};

}  // namespace types

/// How a format stores a float: a block's scale, or a plain weight.
enum class Encoding : int {
  f32,
  f16,
  bf16,
  half_e8m0,  ///< 2^(e - 128): half of OCP's E8M0, since the fp4 levels are doubled into integers
  half_e4m3,  ///< half of an unsigned E4M3, likewise; its NaN reads as 0
};

RJ_FN constexpr int bits_of(Encoding encoding) {
  if (encoding == Encoding::f32) return 32;
  return encoding == Encoding::f16 || encoding == Encoding::bf16 ? 16 : 8;
}

template <Encoding How>
RJ_FN float decode_float(u32 bits) {
  if constexpr (How == Encoding::f32) {
    return bits_as<float>(bits);
  } else if constexpr (How == Encoding::f16) {
    return from_f16(bits);
  } else if constexpr (How == Encoding::bf16) {
    return from_bf16(bits);
  } else if constexpr (How == Encoding::half_e8m0) {
    return bits_as<float>(bits < 2 ? 0x00200000U << bits : (bits - 1) << 23);
  } else {
    // Moved to an f16's top bits, subnormals included, it reads 2^8 too small.
    return bits == 127 ? 0.0F : from_f16((bits & 127) << 7) * 128.0F;
  }
}

}  // namespace rudajit
