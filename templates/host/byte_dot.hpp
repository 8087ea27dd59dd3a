// Sums of products of bytes, four to a lane, in the best way that the target has for a range of weights.
#pragma once

#include "host/simd.hpp"

namespace rudajit::host {

#ifdef __AVX512VNNI__
inline constexpr bool has_vnni = true;
#else
inline constexpr bool has_vnni = false;
#endif

#if defined(__AVX512VNNI__) || defined(__ARM_FEATURE_DOTPROD)
inline constexpr bool has_byte_dot = true;
#else
inline constexpr bool has_byte_dot = false;
#endif

/// Weights are from Least to Most, and activations from -127 to 127. Products come in runs of Run, a power of two.
template <int Least, int Most, int Run>
class ByteDot {
 public:
  RJ_FN void start(Ints first) { total_ = first; }
  [[nodiscard]] RJ_FN Ints total() const { return total_; }

  /// `step` is the place in the run.
  RJ_FN void add(Words weights, Words x, [[maybe_unused]] int step) {
#ifdef __AVX512VNNI__
    total_ = __builtin_ia32_vpdpbusd512(total_, as<Bytes>(weights), as<Chars>(x));
    settle(total_);
#elif defined(__ARM_FEATURE_DOTPROD)
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(total_) : "w"(weights), "w"(x));
#else
    recent_ = step % depth() == 0 ? pair_products(weights, x) : recent_ + pair_products(weights, x);
    if ((step + 1) % depth() == 0) {
      total_ += pair_sums(recent_);
      settle(total_);
    } else {
      settle(recent_);
    }
#endif
  }

 private:
  /// How many pairs of products fit in 16 bits.
  static constexpr int depth() {
    int pairs = Run;
    while (pairs * 2 * 127 * greater(Most, -Least) > 32767) pairs /= 2;
    return pairs;
  }

  static RJ_FN Shorts pair_products(Words weights, Words x) {
#ifdef RJ_X86
    auto unsigned_side = as<Chars>(weights);
    auto signed_side = as<Chars>(x);
    if constexpr (Least < 0) {
#ifdef __AVX512F__
      signed_side = unsigned_side < 0 ? -signed_side : signed_side;
#else
      signed_side = __builtin_ia32_psignb256(signed_side, unsigned_side);
#endif
      unsigned_side = __builtin_elementwise_abs(unsigned_side);
    }
    return RJ_X86(pmaddubsw)(unsigned_side, signed_side);
#else
    const auto even = [](Words bytes) { return as<Shorts>(as<Vector<u16> >(bytes) << 8) >> 8; };
    const auto odd = [](Words bytes) { return as<Shorts>(bytes) >> 8; };
    return even(weights) * even(x) + odd(weights) * odd(x);
#endif
  }

  static RJ_FN Ints pair_sums(Shorts pairs) {
#ifdef RJ_X86
    return RJ_X86(pmaddwd)(pairs, splat<i16>(1));
#else
    return (as<Ints>(as<Words>(pairs) << 16) >> 16) + (as<Ints>(pairs) >> 16);
#endif
  }

  Ints total_;
  Shorts recent_;
};

}  // namespace rudajit::host
