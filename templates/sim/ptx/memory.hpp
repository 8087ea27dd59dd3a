// Twins of cuda/ptx/memory.cuh.
#pragma once

#include "cuda/words.hpp"
#include "sim/language.hpp"

namespace rudajit::ptx {

RJ_FN u8* shared_memory() {
  extern __shared__ u8 dynamic_shared[];
  return dynamic_shared;
}

RJ_FN u32 shared_address(const void* pointer) { return sim::rj_sim_shared_address(pointer); }

template <class T>
RJ_FN T load_once(const T* from) {
  const sim::Words words = sim::rj_sim_load_once(from, sizeof(T));
  T to;
  __builtin_memcpy(&to, &words, sizeof to);
  return to;
}

template <int Bytes>
RJ_FN u32 load_once_narrow(const u8* from) {
  return sim::rj_sim_load_once(from, Bytes)[0];
}

RJ_FN void prefetch_range(const u8* from, int bytes, int /*lane*/) { sim::rj_sim_prefetch(from, bytes); }

}  // namespace rudajit::ptx
