// A warp's sums of one patch, with mma or with wgmma: `Tiles` tiles of weights by `Rows` rows of x.
//
// Both have add(steps, codebook, ring), which takes and in time releases one stage, and finish(ring).
// sums[tile][4b + 2w + r] is for weight row 2g + w and row 8b + 2t + r of x.
#pragma once

#include "cuda/decode.cuh"
#include "cuda/stage_ring.cuh"

namespace rudajit::cuda {

#if RJ_SM == 90 && RJ_SM_SPECIFIC

template <class Format, class Half, bool Rough, int Rows, int Tiles>
struct PatchSums {
  static_assert(Tiles == 1, "wgmma shares x among four warps, so it needs no second tile");

  int lane;
  float sums[Tiles][Rows / 2] = {};
  int in_use = -1;  ///< the stage that running wgmma may still read

  /// Half a step is decoded while the half before it is multiplied.
  RJ_FN void add(const Decoder<Format> (&steps)[Tiles], const u8* codebook, StageRing& ring) {
    static_for<2>([&](auto half) {
      const Fragments weights[2] = {weight_fragments<Half, Rough, 2 * half>(steps[0], codebook),
                                    weight_fragments<Half, Rough, 2 * half + 1>(steps[0], codebook)};
      if constexpr (half == 0) ring.wait();
      ptx::pin(sums[0]);
      ptx::wgmma_fence();
      RJ_UNROLL
      for (int i = 0; i < 4; ++i)
        ptx::wgmma<Half>(sums[0], weights[i / 2].half[i % 2], ring.data(ring.stage), half * Rows * 128 + 32 * i);
      ptx::wgmma_commit();
      ptx::wgmma_wait<1>();
      if (half == 0 && in_use >= 0) ring.release(in_use, lane);
    });
    in_use = ring.stage;
    ring.advance();
  }

  RJ_FN void finish(StageRing& ring) {
    ptx::wgmma_wait<0>();
    ptx::pin(sums[0]);
    ring.release(in_use, lane);
  }
};

#else

template <class Format, class Half, bool Rough, int Rows, int Tiles>
struct PatchSums {
  int lane;
  float sums[Tiles][Rows / 2] = {};

  RJ_FN void add(const Decoder<Format> (&steps)[Tiles], const u8* codebook, StageRing& ring) {
    ring.wait();
    static_for<4>([&](auto octet) {
      Fragments weights[Tiles];
      RJ_UNROLL
      for (int tile = 0; tile < Tiles; ++tile)
        weights[tile] = weight_fragments<Half, Rough, octet>(steps[tile], codebook);
      const int chunk = octet % 2 * 4 + lane / 8;
      const u8* first_rows = ring.data(ring.stage) + (octet / 2 * Rows + lane % 8) * 128 + (chunk ^ lane % 8) * 16;
      RJ_UNROLL
      for (int batch = 0; batch < Rows / 8; ++batch) {
        const Words<4> x = ptx::load_matrices(first_rows + batch * 8 * 128);
        RJ_UNROLL
        for (int i = 0; i < 2 * Tiles; ++i) {
          const int half = i / Tiles;
          ptx::mma<Half>(sums[i % Tiles] + 4 * batch, weights[i % Tiles].half[half], x.word[2 * half],
                         x.word[2 * half + 1]);
        }
      }
    });
    ring.release(ring.stage, lane);
    ring.advance();
  }

  RJ_FN void finish(StageRing& /*ring*/) {}
};

#endif

}  // namespace rudajit::cuda
