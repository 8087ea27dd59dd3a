// Indices, barriers, fences, shuffles and votes.
#pragma once

#include "sim/calls.hpp"
#include "sim/language/vectors.hpp"

namespace rudajit::sim {

#ifdef RJ_ANY_BLOCK_SHAPE
RJ_FN dim3 block_size() {
  const u32 rows = rj_sim_special(Special::threads_y);
  const u32 planes = rj_sim_special(Special::threads_z);
  return {rj_sim_special(Special::threads) / rows / planes, rows, planes};
}

RJ_FN uint3 thread_index() {
  const u32 thread = rj_sim_special(Special::thread);
  const dim3 size = block_size();
  return {thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
}
#else
RJ_FN uint3 thread_index() { return {rj_sim_special(Special::thread), 0, 0}; }
RJ_FN dim3 block_size() { return {rj_sim_special(Special::threads), 1, 1}; }
#endif

RJ_FN uint3 block_index() {
  return {rj_sim_special(Special::block_x), rj_sim_special(Special::block_y), rj_sim_special(Special::block_z)};
}

RJ_FN dim3 grid_size() {
  return {rj_sim_special(Special::grid_x), rj_sim_special(Special::grid_y), rj_sim_special(Special::grid_z)};
}

RJ_FN int lane() { return static_cast<int>(rj_sim_special(Special::thread) % 32); }

/// A source before the lane's own segment of `width` lanes counts only for a butterfly, and one past it never does.
template <class T>
RJ_FN T shuffle(u32 mask, T value, int source, int width, bool butterfly = false) {
  const int first = lane() & -width;
  if (source >= first + width || (source < first && !butterfly)) source = lane();
  if constexpr (sizeof(T) == 8) {
    const u64 bits = bits_as<u64>(value);
    const u64 low = rj_sim_shuffle(mask, static_cast<u32>(bits), source);
    return bits_as<T>(low | u64{rj_sim_shuffle(mask, static_cast<u32>(bits >> 32), source)} << 32);
  } else {
    return bits_as<T>(rj_sim_shuffle(mask, bits_as<u32>(value), source));
  }
}

}  // namespace rudajit::sim

#define threadIdx (::rudajit::sim::thread_index())
#define blockIdx (::rudajit::sim::block_index())
#define blockDim (::rudajit::sim::block_size())
#define gridDim (::rudajit::sim::grid_size())
inline constexpr int warpSize = 32;

RJ_FN int __syncthreads_count(int vote) { return rudajit::sim::rj_sim_barrier(vote != 0); }
RJ_FN int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
RJ_FN int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0) == 0; }
RJ_FN void __syncthreads() { __syncthreads_count(0); }
RJ_FN void __syncwarp(unsigned mask = ~0U) { rudajit::sim::rj_sim_warp_sync(mask); }

RJ_FN void __threadfence() { rudajit::sim::rj_sim_fence(); }
RJ_FN void __threadfence_block() { __threadfence(); }
RJ_FN void __threadfence_system() { __threadfence(); }
RJ_FN void __nanosleep(unsigned /*nanoseconds*/) { rudajit::sim::rj_sim_yield(); }
RJ_FN void __trap() { rudajit::sim::rj_sim_trap(); }

RJ_FN size_t __cvta_generic_to_shared(const void* pointer) { return rudajit::sim::rj_sim_shared_address(pointer); }
RJ_FN void* __cvta_shared_to_generic(size_t address) { return rudajit::sim::rj_sim_shared_pointer(address); }

RJ_FN unsigned __ballot_sync(unsigned mask, int vote) { return rudajit::sim::rj_sim_ballot(mask, vote != 0); }
RJ_FN int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
RJ_FN int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }

// The unary plus promotes a small integer, as the choice among CUDA's overloads does.
template <class T>
RJ_FN auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return rudajit::sim::shuffle(mask, +value, (rudajit::sim::lane() & -width) + (source & (width - 1)), width);
}

template <class T>
RJ_FN auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return rudajit::sim::shuffle(mask, +value, rudajit::sim::lane() - static_cast<int>(delta % 32), width);
}

template <class T>
RJ_FN auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return rudajit::sim::shuffle(mask, +value, rudajit::sim::lane() + static_cast<int>(delta % 32), width);
}

template <class T>
RJ_FN auto __shfl_xor_sync(unsigned mask, T value, int flipped, int width = warpSize) {
  return rudajit::sim::shuffle(mask, +value, rudajit::sim::lane() ^ (flipped & 31), width, true);
}
