// CUDA's atomic functions. Other threads run only inside a call to the simulator, so a plain update is atomic.
#pragma once

#include "sim/calls.hpp"

namespace rudajit::sim {

template <class T>
struct Same {
  using Type = T;
};

/// Keeps an argument from taking part in deducing T.
template <class T>
using Given = typename Same<T>::Type;

template <class T, class Update>
__attribute__((noinline, disable_sanitizer_instrumentation)) T atomically(T* place, Update update) {
  rj_sim_atomic(place, sizeof(T));
  const T old = *place;
  *place = update(old);
  return old;
}

}  // namespace rudajit::sim

#define RJ_SIM_ATOMIC(name, result)                                                              \
  template <class T>                                                                             \
  RJ_FN T name(T* place, rudajit::sim::Given<T> value) {                                         \
    return rudajit::sim::atomically(place, [=]([[maybe_unused]] T old) -> T { return result; }); \
  }

RJ_SIM_ATOMIC(atomicAdd, old + value)
RJ_SIM_ATOMIC(atomicSub, old - value)
RJ_SIM_ATOMIC(atomicExch, value)
RJ_SIM_ATOMIC(atomicMin, rudajit::lesser(old, value))
RJ_SIM_ATOMIC(atomicMax, rudajit::greater(old, value))
RJ_SIM_ATOMIC(atomicAnd, (old & value))
RJ_SIM_ATOMIC(atomicOr, old | value)
RJ_SIM_ATOMIC(atomicXor, old ^ value)
RJ_SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
RJ_SIM_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

#undef RJ_SIM_ATOMIC

template <class T>
RJ_FN T atomicCAS(T* place, rudajit::sim::Given<T> expected, rudajit::sim::Given<T> value) {
  return rudajit::sim::atomically(place, [=](T old) { return old == expected ? value : old; });
}
