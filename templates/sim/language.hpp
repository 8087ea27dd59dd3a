// What CUDA C++ has without any include, for a compiler that knows only C++. Generated source includes it first.
#pragma once

#include "sim/calls.hpp"
#include "sim/language/atomics.hpp"
#include "sim/language/intrinsics.hpp"
#include "sim/language/math.hpp"
#include "sim/language/threads.hpp"
#include "sim/language/vectors.hpp"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// The simulator gives each block its own copy of a thread-local variable, and binds an extern one to the dynamic part.
#define __shared__ constinit thread_local

#define RJ_SIM_EXPORT(entry, Kernel)                                                           \
  extern "C" const rudajit::sim::Export rj_sim_kernel{                                         \
      [](const void* arguments) { entry(*static_cast<const Kernel::Arguments*>(arguments)); }, \
      sizeof(Kernel::Arguments), Kernel::threads, Kernel::blocks_per_sm};

#define RJ_SIM_EXPORT_USER(Entry, ...)                                                              \
  extern "C" const rudajit::sim::Export rj_sim_kernel{                                              \
      [](const void* slots) { Entry::call<__VA_ARGS__>(static_cast<const rudajit::u64*>(slots)); }, \
      8 * rudajit::Signature::most_parameters, 1024, 1};
