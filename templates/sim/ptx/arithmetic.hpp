// Twins of cuda/ptx/arithmetic.cuh. They stay out of line, since a kernel has hundreds of each.
#pragma once

#include "common/numbers.hpp"
#include "sim/language.hpp"

#define RJ_SIM_OUT_OF_LINE inline __attribute__((noinline, const))

namespace rudajit::sim {

/// a * b + c for 16-bit floats. An inexact result is made odd, so that rounding it again is as rounding once.
RJ_FN float fma_to_odd(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double addend = sum - product;
  const auto nearest = static_cast<float>(sum);
  const double rest = (sum - nearest) + ((product - (sum - addend)) + (c - addend));
  const u32 bits = bits_as<u32>(nearest);
  if (rest == 0 || bits % 2 == 1 || !isfinite(nearest)) return nearest;
  return bits_as<float>((rest > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

template <class Half>
RJ_FN u32 narrow(float value) {
  return isnan(value) ? 0x7fffU : Half::narrow(value);
}

template <class Half>
RJ_FN float fma_of_half(u32 a, u32 b, u32 c, int shift) {
  return fma_to_odd(Half::widen(a >> shift), Half::widen(b >> shift), Half::widen(c >> shift));
}

}  // namespace rudajit::sim

namespace rudajit::ptx {

RJ_SIM_OUT_OF_LINE u32 permute(u32 low, u32 high, u32 selector) {
  const u32 bytes = __byte_perm(low, high, selector);
  const u32 replicated = (selector & 8) * 0xffU >> 3 | (selector & 0x80) * 0xffU << 1 |
                         (selector & 0x800) * 0xffU << 5 | (selector & 0x8000) * 0xffU << 9;
  const u32 signs = (bytes >> 7 & 0x01010101U) * 0xffU;
  return (bytes & ~replicated) | (signs & replicated);
}

template <class Half>
RJ_SIM_OUT_OF_LINE u32 make_pair(float low, float high) {
  return sim::narrow<Half>(low) | sim::narrow<Half>(high) << 16;
}

template <class Half>
RJ_SIM_OUT_OF_LINE u32 fma_pair(u32 a, u32 b, u32 c) {
  return make_pair<Half>(sim::fma_of_half<Half>(a, b, c, 0), sim::fma_of_half<Half>(a, b, c, 16));
}

RJ_SIM_OUT_OF_LINE u32 fma_relu_pair(u32 a, u32 b, u32 c) {
  const u32 pair = fma_pair<types::bfloat16>(a, b, c);
  return pair & ~((pair >> 15 & 0x00010001U) * 0xffffU);
}

RJ_SIM_OUT_OF_LINE float exp2_flushed(float x) { return x < -126 ? 0 : exp2f(x); }

RJ_FN u32 select_bits(u32 mask, u32 a, u32 b) { return (a & mask) | (b & ~mask); }

RJ_FN u32 dot_bytes(u32 a, u32 b, u32 sum) { return __dp4a(a, b, sum); }

}  // namespace rudajit::ptx

#undef RJ_SIM_OUT_OF_LINE
