// matrix_exp of the smallest matrices on a GPU: one in the registers of each thread.
#pragma once

#include "common/matrix_exp/whole.hpp"
#include "cuda/matrix_exp/staging.cuh"

namespace rudajit::expm {

template <class Stored, class Layout, class Compute, int Order>
struct Threads {
  using Arguments = Batch;
  static constexpr int threads = lone_warps * warp_size;
  static constexpr int blocks_per_sm = 1;

  static RJ_FN void run(const Arguments& batch) {
    const int warp = threadIdx.x / warp_size;
    const int lane = threadIdx.x % warp_size;
    const i64 first = i64{blockIdx.x} * threads + warp * warp_size;
    if (first >= batch.count) return;
    Entry* const shared = reinterpret_cast<Entry*>(ptx::shared_memory()) + warp * warp_size * pitch;
    const Staging<K, Order, Order, warp_size, warp_size, Order, pitch> staging{batch, first, shared, lane};
    auto* const own = reinterpret_cast<Pack<Entry, width>*>(shared + lane * pitch);

    staging.load();
    ptx::sync_warp();
    Machine machine;
    typename Engine::Slots slots;
    RJ_UNROLL
    for (int i = 0; i < Order * Order; i += width) {
      const Pack<Entry, width> pack = own[i / width];
      RJ_UNROLL
      for (int j = 0; j < width; ++j) slots[0][i + j] = pack.at[j];
    }
    Engine::run(machine, slots);
    RJ_UNROLL
    for (int i = 0; i < Order * Order; i += width) {
      Pack<Entry, width> pack;
      RJ_UNROLL
      for (int j = 0; j < width; ++j) pack.at[j] = slots[0][i + j];
      own[i / width] = pack;
    }
    ptx::sync_warp();
    staging.store();
  }

 private:
  using K = Kind<Stored, Layout, Compute>;
  using Entry = EntryOf<K>;
  static constexpr int pitch = entry_type<K>.whole_pitch(Order);
  static constexpr int width = Order % 2 == 0 ? entry_type<K>.per_access() : 1;

  struct Machine {
    using Real = typename K::Float;
    static constexpr int sums = Order * K::parts;
    static constexpr bool unrolled = true;

    static RJ_FN bool any(bool mask) { return mask; }
    RJ_FN void idle() {}
  };
  using Engine = WholeMatrices<Machine, K::parts, Order>;
};

}  // namespace rudajit::expm
