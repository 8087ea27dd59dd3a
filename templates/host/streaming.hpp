// Stores that bypass the caches, and so do not read a line only to overwrite it.
#pragma once

#include "host/simd.hpp"

namespace rudajit::host {

/// `to` is aligned to the vector. Whole lines are quick, and parts of lines very slow.
template <class V>
RJ_FN void stream(void* to, V value) {
  __builtin_nontemporal_store(value, static_cast<V*>(to));
}

/// Orders them before this thread's later stores.
RJ_FN void finish_streaming() {
#ifdef __x86_64__
  __builtin_ia32_sfence();
#endif
}

}  // namespace rudajit::host
