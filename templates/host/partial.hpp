// Loads, stores and copies of bytes that do not fill whole vectors.
#pragma once

#include "host/simd.hpp"

namespace rudajit::host {

/// Copies up to `Most` bytes, as two moves that may overlap.
template <int Most>
RJ_FN void copy_short(u8* to, const u8* from, int bytes) {
  if constexpr (Most == 1) {
    if (bytes > 0) *to = *from;
  } else if (constexpr int half = Most / 2; bytes >= half) {
    __builtin_memcpy(to, from, half);
    __builtin_memcpy(to + bytes - half, from + bytes - half, half);
  } else {
    copy_short<half>(to, from, bytes);
  }
}

/// The first `bytes` of a vector. The rest is zeros, or what follows if `room` bytes are there to be read.
template <class V>
RJ_FN V load_first(const u8* from, int bytes, [[maybe_unused]] i64 room) {
  if constexpr (sizeof(V) > vector_bytes) {
    Bytes parts[sizeof(V) / vector_bytes];
    RJ_UNROLL
    for (Bytes& part : parts) {
      part = bytes >= vector_bytes ? load<Bytes>(from) : bytes > 0 ? load_first<Bytes>(from, bytes, room) : Bytes{};
      from += vector_bytes;
      bytes -= vector_bytes;
      room -= vector_bytes;
    }
    return load<V>(parts);
  }
#ifdef __AVX512BW__
  if constexpr (sizeof(V) >= 16) {
    using Raw = Vector<char, sizeof(V)>;
    const auto* source = reinterpret_cast<const Raw*>(from);
    const u64 mask = __builtin_ia32_bzhi_di(~0ULL, bytes);
    if constexpr (sizeof(V) == 64) return as<V>(__builtin_ia32_loaddquqi512_mask(source, Raw{}, mask));
    if constexpr (sizeof(V) == 32) return as<V>(__builtin_ia32_loaddquqi256_mask(source, Raw{}, mask));
    if constexpr (sizeof(V) == 16) return as<V>(__builtin_ia32_loaddquqi128_mask(source, Raw{}, mask));
  }
#endif
  if (room >= static_cast<i64>(sizeof(V))) return load<V>(from);
  u8 whole[sizeof(V)] = {};
  copy_short<sizeof(V)>(whole, from, bytes);
  return load<V>(whole);
}

template <class V>
RJ_FN void store_first(u8* to, V value, int bytes) {
  if constexpr (sizeof(V) > vector_bytes) {
    RJ_UNROLL
    for (int at = 0; at < int{sizeof(V)}; at += vector_bytes) {
      const auto part = load<Bytes>(reinterpret_cast<const u8*>(&value) + at);
      if (at + vector_bytes <= bytes) {
        store(to + at, part);
      } else if (at < bytes) {
        store_first(to + at, part, bytes - at);
      }
    }
    return;
  }
#ifdef __AVX512BW__
  if constexpr (sizeof(V) >= 16) {
    using Raw = Vector<char, sizeof(V)>;
    auto* target = reinterpret_cast<Raw*>(to);
    const u64 mask = __builtin_ia32_bzhi_di(~0ULL, bytes);
    if constexpr (sizeof(V) == 64) __builtin_ia32_storedquqi512_mask(target, as<Raw>(value), mask);
    if constexpr (sizeof(V) == 32) __builtin_ia32_storedquqi256_mask(target, as<Raw>(value), mask);
    if constexpr (sizeof(V) == 16) __builtin_ia32_storedquqi128_mask(target, as<Raw>(value), mask);
    return;
  }
#endif
  u8 whole[sizeof(V)];
  store(whole, value);
  copy_short<sizeof(V)>(to, whole, bytes);
}

RJ_FN void copy_bytes(u8* to, const u8* from, int bytes) {
  if (bytes < vector_bytes) return store_first(to, load_first<Bytes>(from, bytes, bytes), bytes);
  for (int at = 0; at < bytes - vector_bytes; at += vector_bytes) store(to + at, opaque(load<Bytes>(from + at)));
  store(to + bytes - vector_bytes, load<Bytes>(from + bytes - vector_bytes));
}

}  // namespace rudajit::host
