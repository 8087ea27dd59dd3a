// Products of blocks in registers with a tile: asynchronous with wgmma, and otherwise done at once with mma.
//
// They come in groups: begin(), some of them, commit(). Until finish() covers the group, its operands and sums must be
// left alone.
#pragma once

#include "cuda/delta_rule/tile.cuh"

namespace rudajit::cuda {

template <class Half, int Span>
struct Products {
#if RJ_SM == 90 && RJ_SM_SPECIFIC
  /// Comes between a barrier behind which tiles were written, and the products with them.
  static RJ_FN void see_tiles() { ptx::proxy_fence(); }

  template <class... Sums>
  static RJ_FN void begin(Sums&... sums) {
    (ptx::pin(sums), ...);
    ptx::wgmma_fence();
  }
  static RJ_FN void commit() { ptx::wgmma_commit(); }

  /// All but the latest Running groups, which gives `sums`.
  template <int Running, class... Sums>
  static RJ_FN void finish(Sums&... sums) {
    ptx::wgmma_wait<Running>();
    (ptx::pin(sums), ...);
  }

  /// sums (+)= a by the transpose of 16 of the tile's columns, whose blocks above `first_row` are zero.
  template <bool Adds>
  static RJ_FN void across(float (&sums)[Span / 2], const Words<4>& a, Tile<Span> tile, int column, int /*first_row*/) {
    ptx::wgmma<Half, false, Adds>(sums, a.word, tile.data, column / 4 * Span * panel_row_bytes + column % 4 * 32);
  }

  /// sums += a by 16 of a panel's rows.
  static RJ_FN void down(float (&sums)[panel_columns / 2], const Words<4>& a, Tile<Span> tile, int panel, int row) {
    ptx::wgmma<Half, true>(sums, a.word, tile.data, (panel * Span + 16 * row) * panel_row_bytes);
  }
#else
  static RJ_FN void see_tiles() {}
  template <class... Sums>
  static RJ_FN void begin(Sums&... /*sums*/) {}
  static RJ_FN void commit() {}
  template <int Running, class... Sums>
  static RJ_FN void finish(Sums&... /*sums*/) {}

  template <bool Adds>
  static RJ_FN void across(float (&sums)[Span / 2], const Words<4>& a, Tile<Span> tile, int column, int first_row) {
    RJ_UNROLL
    for (int i = 0; i < Span / 2 && !Adds; ++i) sums[i] = 0;
    static_for<Span / 16>([&](int row) {
      if (row >= first_row) multiply_blocks<Half>(sums + row * block_sums, a, tile.block(row, column));
    });
  }

  static RJ_FN void down(float (&sums)[panel_columns / 2], const Words<4>& a, Tile<Span> tile, int panel, int row) {
    static_for<4>(
        [&](int i) { multiply_blocks<Half>(sums + i * block_sums, a, tile.transposed_block(row, 4 * panel + i)); });
  }
#endif
};

}  // namespace rudajit::cuda
