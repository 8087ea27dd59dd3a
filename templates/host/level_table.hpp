// Codes to levels, by a byte permute.
#pragma once

#include "common/layout.hpp"
#include "host/simd.hpp"

namespace rudajit::host {

template <class Format, int Offset, int... Index>
RJ_FN Bytes level_table(Indices<int, Index...> /*all*/) {
  constexpr Bytes table{static_cast<u8>(level_of<Format>(Index % (1 << Format::layout.code_bits)) + Offset)...};
  return table;
}

/// Level + Offset of the code in the low bits of each byte. The bits above it may hold anything.
template <class Format, int Offset>
RJ_FN Words look_up_levels(Words codes) {
  static_assert(Format::layout.code_bits <= 4);
  const Bytes table = level_table<Format, Offset>(IndicesTo<vector_bytes>{});
#ifdef __AVX512VBMI__
  return as<Words>(__builtin_ia32_permvarqi512(as<Chars>(table), as<Chars>(codes)));
#else
  const auto index = as<Bytes>(codes & in_each_byte((1U << Format::layout.code_bits) - 1));
#ifdef RJ_X86
  return as<Words>(RJ_X86(pshufb)(as<Chars>(table), as<Chars>(index)));
#elif defined(__aarch64__)
  Words levels;
  asm("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(levels) : "w"(table), "w"(index));
  return levels;
#else
  Bytes levels{};
#pragma nounroll
  for (int code = 0; code < 1 << Format::layout.code_bits; ++code) {
    levels |= as<Bytes>(index == static_cast<u8>(code)) & table[code];
  }
  return as<Words>(levels);
#endif
#endif
}

}  // namespace rudajit::host
