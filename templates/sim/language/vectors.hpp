// CUDA's vector types, with its alignments.
#pragma once

#define RJ_SIM_VECTORS(name, T)                                                 \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

RJ_SIM_VECTORS(char, signed char)
RJ_SIM_VECTORS(uchar, unsigned char)
RJ_SIM_VECTORS(short, short)
RJ_SIM_VECTORS(ushort, unsigned short)
RJ_SIM_VECTORS(int, int)
RJ_SIM_VECTORS(uint, unsigned)
RJ_SIM_VECTORS(longlong, long long)
RJ_SIM_VECTORS(ulonglong, unsigned long long)
RJ_SIM_VECTORS(float, float)
RJ_SIM_VECTORS(double, double)

#undef RJ_SIM_VECTORS

using dim3 = uint3;
using size_t = decltype(sizeof 0);
