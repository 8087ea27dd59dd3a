// Sums of products of words: of one f32 each, of two bf16, or of two 16-bit integers.
#pragma once

#include "host/arguments.hpp"
#include "host/simd.hpp"

namespace rudajit::host {

template <Form As>
using WordTotal = Choose<As == Form::rounded, Ints, Floats>;

template <Form As>
RJ_FN void add_products(WordTotal<As>& total, Words weights, Words x) {
  if constexpr (As == Form::float32) {
    total += as<Floats>(weights) * as<Floats>(x);
  } else if constexpr (As == Form::bfloat16) {
#ifdef __AVX512BF16__
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(weights), "v"(x));
#else
    static_assert(As != Form::bfloat16, "this level has no bf16 dot product");
#endif
  } else {
#ifdef __AVX512VNNI__
    // From the builtin, the compiler makes a multiplication and an addition.
    asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(weights), "v"(x));
#elif defined(RJ_X86)
    total += RJ_X86(pmaddwd)(as<Shorts>(weights), as<Shorts>(x));
    settle(total);
#else
    static_assert(As != Form::rounded, "plain weights are rounded only for AVX2 and AVX-512");
#endif
  }
}

}  // namespace rudajit::host
