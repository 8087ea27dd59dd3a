// Every element type, as a comptime parameter. An element has one part or two. A part lies in memory as `Storage`,
// and is computed with as `Real`; `Value` is what an expression sees. `same` is `==` on parts, and takes vectors too.
#pragma once

#include "common/numbers.hpp"

namespace rudajit::arrays {

template <class Real>
struct Complex {
  Real re;
  Real im;

  Complex() = default;
  RJ_FN Complex(Real re, Real im = 0) : re(re), im(im) {}  // NOLINT(google-explicit-constructor)

  [[nodiscard]] RJ_FN Real real() const { return re; }
  [[nodiscard]] RJ_FN Real imag() const { return im; }
  friend RJ_FN Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend RJ_FN Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend RJ_FN Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  friend RJ_FN bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
};

/// An element as it lies in memory.
template <class Type>
struct alignas(Type::parts * sizeof(typename Type::Storage)) Stored {
  typename Type::Storage part[Type::parts];

  [[nodiscard]] RJ_FN typename Type::Value value() const {
    if constexpr (Type::parts == 1) {
      return Type::widen(part[0]);
    } else {
      return {Type::widen(part[0]), Type::widen(part[1])};
    }
  }

  static RJ_FN Stored of(typename Type::Value value) {
    if constexpr (Type::parts == 1) {
      return {{Type::narrow(value)}};
    } else {
      return {{Type::narrow(value.re), Type::narrow(value.im)}};
    }
  }
};

/// On a GPU the address is aligned to the type; on a CPU it may be any.
template <class T>
RJ_FN T read(const u8* from) {
#ifdef RJ_SM
  return *reinterpret_cast<const T*>(from);
#else
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
#endif
}

template <class T>
RJ_FN void write(u8* to, const T& value) {
#ifdef RJ_SM
  *reinterpret_cast<T*>(to) = value;
#else
  __builtin_memcpy(to, &value, sizeof value);
#endif
}

template <class T>
struct Plain {
  using Storage = T;
  using Real = T;
  using Value = T;
  static constexpr int parts = 1;
  static RJ_FN T widen(T stored) { return stored; }
  static RJ_FN T narrow(T value) { return value; }
  static RJ_FN auto same(auto a, auto b) { return a == b; }
};

/// A float that no compiler has as a type. Magnitudes above `Greatest` are NaNs.
template <class Bits, Bits Greatest>
struct Small {
  using Storage = Bits;
  using Real = float;
  using Value = float;
  static constexpr int parts = 1;
  static constexpr Bits magnitude = static_cast<Bits>(~0U) >> 1;
  static RJ_FN auto same(auto a, auto b) {
    return (a == b && (a & magnitude) <= Greatest) || ((a | b) & magnitude) == 0;
  }
};

/// What is too large for it becomes `Overflow`. `half_bits` and `code` take vectors too.
template <int MantissaBits, u8 Greatest, u32 Overflow>
struct Float8 : Small<u8, Greatest> {
  static constexpr u32 bias = (1U << (6 - MantissaBits)) - 1;
  /// Moved to an f16's top bits, subnormals included, a value reads too small by this factor.
  static constexpr float scale = 1 << (15 - bias);

  template <class Bits>
  static RJ_FN Bits half_bits(Bits stored) {
    const Bits moved = (stored & 0x7f) << (10 - MantissaBits) | (stored & 0x80) << 8;
    return (stored & 0x7f) > Greatest ? Bits(moved | 0x7e00) : moved;
  }

  /// Rounds to nearest, ties to even.
  template <class Bits, class Float>
  static RJ_FN Bits code(Float value) {
    constexpr int dropped = 23 - MantissaBits;
    // Adding this leaves a subnormal's steps in the low bits.
    constexpr u32 aligner = (127 - bias + dropped + 1) << 23;
    const Bits bits = bits_as<Bits>(value) & 0x7fffffffU;
    const Bits subnormal = bits_as<Bits>(bits_as<Float>(bits) + bits_as<float>(aligner)) - aligner;
    const Bits normal = (bits - ((127 - bias) << 23) + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
    const Bits number = bits < (128 - bias) << 23 ? subnormal : normal < Overflow ? normal : Overflow;
    return (bits > 0x7f800000U ? 0x7fU : number) | ((bits_as<Bits>(value) >> 24) & 0x80);
  }

  static RJ_FN float widen(u8 stored) { return from_f16(half_bits<u16>(stored)) * scale; }
  static RJ_FN u8 narrow(float value) { return static_cast<u8>(code<u32>(value)); }
};

template <class Part>
struct Pair : Part {
  using Value = Complex<typename Part::Real>;
  static constexpr int parts = 2;
};

namespace elements {

using float32 = Plain<float>;
using float64 = Plain<double>;
using int8 = Plain<i8>;
using int16 = Plain<i16>;
using int32 = Plain<i32>;
using int64 = Plain<i64>;
using uint8 = Plain<u8>;
using uint16 = Plain<u16>;
using uint32 = Plain<u32>;
using uint64 = Plain<u64>;

struct boolean : Plain<u8> {
  using Value = bool;
  static RJ_FN u8 widen(u8 stored) { return stored != 0; }
  static RJ_FN auto same(auto a, auto b) { return (a == 0) == (b == 0); }
};

struct float16 : Small<u16, 0x7c00> {
  static RJ_FN float widen(u16 stored) { return from_f16(stored); }
  static RJ_FN u16 narrow(float value) { return to_f16(value); }
};

struct bfloat16 : Small<u16, 0x7f80> {
  static RJ_FN float widen(u16 stored) { return from_bf16(stored); }
  static RJ_FN u16 narrow(float value) { return to_bf16(value); }
};

using float8_e4m3fn = Float8<3, 0x7e, 0x7f>;
using float8_e5m2 = Float8<2, 0x7c, 0x7c>;
using complex32 = Pair<float16>;
using complex64 = Pair<float32>;
using complex128 = Pair<float64>;

}  // namespace elements
}  // namespace rudajit::arrays
