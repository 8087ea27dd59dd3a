// One pass over memory, on many threads, for work in which a tile needs the sum of all tiles before it.
//
// A thread reads a tile and publishes its total; the tile stays in its cache. Once it has folded the totals before that
// tile, always from left to right, it writes the tile's results while it reads its next. Tiles are taken in order, and
// a thread waits only for tiles that others are reading, so any number of threads gets through.
#pragma once

#include "common/arrays/arguments.hpp"

extern "C" int sched_yield();

namespace rudajit::host {

inline constexpr i64 no_tile = -1;

RJ_FN void await_tile(const arrays::Chain& chain, i64 tile) {
  // Longer than reading a tile takes. After that, its thread may be waiting for this core.
  constexpr int patience = 2000;
  for (int polls = 0; __atomic_load_n(chain.published + tile, __ATOMIC_ACQUIRE) == 0; polls += polls < patience) {
    if (polls == patience) sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }
}

/// `fold(tile, total)` takes the totals in order. `step(written, read, total)` writes one tile's results, and reads
/// another and leaves its total; either may be no_tile.
template <class Fold, class Step>
RJ_FN void walk_chain(const arrays::Chain& chain, const Fold& fold, const Step& step) {
  for (i64 folded = 0, written = no_tile;;) {
    for (; folded < written; ++folded) {
      await_tile(chain, folded);
      fold(folded, chain.totals + folded * chain.total_bytes);
    }
    const i64 read = __atomic_fetch_add(chain.tickets, 1, __ATOMIC_RELAXED);
    const bool more = read < chain.tiles;
    if (!more && written == no_tile) return;
    step(written, more ? read : no_tile, more ? chain.totals + read * chain.total_bytes : nullptr);
    if (!more) return;
    __atomic_store_n(chain.published + read, 1, __ATOMIC_RELEASE);
    written = read;
  }
}

}  // namespace rudajit::host
