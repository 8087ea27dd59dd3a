// Twins of cuda/ptx/memory.cuh.
#pragma once

#include "cuda/words.hpp"
#include "sim/language.hpp"

namespace rudajit::ptx {

RJ_FN u8* shared_memory() {
  extern __shared__ u8 dynamic_shared[];
  return dynamic_shared + __shfl_sync(~0U, 0, 0);  // as there, every lane must come
}

RJ_FN u32 shared_address(const void* pointer) { return sim::rj_sim_shared_address(pointer); }

RJ_FN void prefetch_range(const u8* from, int bytes, int /*lane*/) { sim::rj_sim_prefetch(from, bytes); }

}  // namespace rudajit::ptx
