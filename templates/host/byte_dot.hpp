// Sums of products of bytes, four to a lane, in the best way that the target has for a range of weights.
#pragma once

#include "host/record.hpp"
#include "host/simd.hpp"

namespace rudajit::host {

#ifdef __AVX512VNNI__
inline constexpr ByteProduct byte_product = ByteProduct::unsigned_quads;
#elif defined(__ARM_FEATURE_DOTPROD)
inline constexpr ByteProduct byte_product = ByteProduct::signed_quads;
#else
inline constexpr ByteProduct byte_product = ByteProduct::pairs;
#endif

#ifdef RJ_X86
inline constexpr bool takes_signed_weights = false;
#else
inline constexpr bool takes_signed_weights = true;
#endif

/// Signed weights that serve many rows, where one side must be unsigned. Flipping an activation's bits stands in for
/// negating it, as that leaves the multipliers free. It gives one less, which a group's sum makes up for at its start.
struct SplitQuad {
  static RJ_FN SplitQuad of(Words quad) {
    const auto levels = as<SignedBytes>(quad);
    return {as<Words>(__builtin_elementwise_abs(levels)), as<Words>(levels < 0)};
  }

  Words magnitudes;
  Words negative;
};

/// With pairs, products go to a run's 16-bit sums, and only `end_run` adds those to the total.
template <bool SignedWeights>
class ByteDot {
 public:
  RJ_FN void start(Ints first) { total_ = first; }
  RJ_FN void start_run(Shorts first) { run_ = first; }
  [[nodiscard]] RJ_FN Ints total() const { return total_; }

  RJ_FN void add(Words weights, Words x) {
#ifdef __AVX512VNNI__
    total_ = __builtin_ia32_vpdpbusd512(total_, as<Bytes>(weights), as<Chars>(x));
    settle(total_);
#elif defined(__ARM_FEATURE_DOTPROD)
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(total_) : "w"(weights), "w"(x));
#else
    add_to_run(pair_products(weights, x));
#endif
  }

  RJ_FN void add([[maybe_unused]] SplitQuad weights, [[maybe_unused]] Words x) {
#ifdef RJ_X86
    add_to_run(RJ_X86(pmaddubsw)(as<Chars>(weights.magnitudes), as<Chars>(x ^ weights.negative)));
#endif
  }

  /// Both halves of a word of `factor` are the same.
  RJ_FN void end_run(Shorts factor) {
#ifdef RJ_X86
    total_ += RJ_X86(pmaddwd)(run_, factor);
#else
    total_ += ((as<Ints>(as<Words>(run_) << 16) >> 16) + (as<Ints>(run_) >> 16)) * (as<Ints>(factor) >> 16);
#endif
    settle(total_);
  }

 private:
  RJ_FN void add_to_run(Shorts products) {
    run_ = as<Shorts>(as<Vector<u16> >(run_) + as<Vector<u16> >(products));
    settle(run_);
  }

  static RJ_FN Shorts pair_products(Words weights, Words x) {
#ifdef RJ_X86
    auto unsigned_side = as<Chars>(weights);
    auto signed_side = as<Chars>(x);
    if constexpr (SignedWeights) {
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

  Ints total_;
  Shorts run_;
};

}  // namespace rudajit::host
