// One thread's share of a matrix, in registers, and its product of two operands in shared memory.
#pragma once

#include "cuda/lanes.cuh"
#include "cuda/matrix_exp/staging.cuh"
#include "cuda/ptx/mma_f64.cuh"

namespace rudajit::expm {

/// A thread's place in `Owner::shape`, a PatchShape.
template <class Kind, class Owner>
class Seat {
  static constexpr int down = Owner::shape.down;
  static constexpr int across = Owner::shape.across;
  static constexpr int rows = Owner::shape.rows;
  static constexpr int runs = Owner::shape.runs;
  static constexpr int threads = down * across;
  static constexpr int row_step = threads < warp_size ? down : 8;
  static constexpr int run_step = threads < warp_size ? across : 4;
  static constexpr bool tensor_cores = Owner::shape.tensor_cores();

 public:
  using Float = typename Kind::Float;
  using Entry = EntryOf<Kind>;
  static constexpr int run = entry_type<Kind>.run();
  static constexpr int step = Owner::shape.step();
  using Run = Pack<Entry, run>;
  using Patch = Run[rows][runs];

  RJ_FN explicit Seat(u32 thread) : thread_(thread) {
    if constexpr (threads < warp_size) {
      y_ = thread / across;
      x_ = thread % across;
    } else {
      static_assert(down % 8 == 0 && across % 4 == 0);
      y_ = thread / warp_size / (across / 4) * 8 * rows + thread % warp_size / 4;
      x_ = thread / warp_size % (across / 4) * 4 * runs + thread % 4;
    }
  }

  /// The warp holds no diagonal entry from this row on.
  [[nodiscard]] RJ_FN int diagonal_end() const { return lesser(y_ / 8 * 8 + 8 * rows, (x_ / 4 + runs) * 4 * run); }

  /// Calls `body(i, j, row, column)` for each run.
  template <class Body>
  RJ_FN void for_runs(const Body& body) const {
    RJ_UNROLL
    for (int i = 0; i < rows; ++i) {
      RJ_UNROLL
      for (int j = 0; j < runs; ++j) body(i, j, y_ + i * row_step, (x_ + j * run_step) * run);
    }
  }

  [[nodiscard]] RJ_FN Entry* first_entry(Entry* matrix, int pitch) const { return matrix + (y_ * pitch + x_ * run); }
  static RJ_FN Run& run_from(Entry* first, int pitch, int i, int j) {
    return *reinterpret_cast<Run*>(first + (i * row_step * pitch + j * run_step * run));
  }

  RJ_FN void clear(Patch& patch) const {
    for_runs([&](int i, int j, int /*row*/, int /*column*/) RJ_LAMBDA { patch[i][j] = {}; });
  }

  [[nodiscard]] RJ_FN Float own_squares(const Patch& patch) const {
    Squares<Float> squares;
    for_runs([&](int i, int j, int /*row*/, int /*column*/) RJ_LAMBDA {
      RJ_UNROLL
      for (int e = 0; e < run; ++e) squares.add(e, patch[i][j].at[e]);
    });
    return squares.total();
  }

  static RJ_FN void add_multiples(Run& sums, Entry factor, const Run& values) {
    RJ_UNROLL
    for (int e = 0; e < run; ++e) multiply_add(sums.at[e], factor, values.at[e]);
  }

  /// Mixes a run of each power. `diagonal` is the place in the run of the row's diagonal entry.
  template <class Mix>
  static RJ_FN void mix(const Mix& mixer, Run (&slots)[5], int diagonal) {
    RJ_UNROLL
    for (int e = 0; e < run; ++e) {
      Entry entries[5];
      RJ_UNROLL
      for (int k = 0; k < Mix::powers; ++k) entries[k] = slots[k].at[e];
      mixer(entries, e == diagonal);
      RJ_UNROLL
      for (int t = 0; t < Mix::terms; ++t) slots[t].at[e] = entries[t];
    }
  }

  /// The sum over all seats, or the largest, with the same bits in each. `shared` has a Float for each warp.
  template <bool Largest = false>
  [[nodiscard]] RJ_FN Float total(Float value, Float* shared) const {
    value = cuda::across_lanes<lesser(threads, warp_size)>(
        value, [](Float a, Float b) RJ_LAMBDA { return combine<Largest>(a, b); });
    if constexpr (threads > warp_size) {
      ptx::sync_block();
      if (thread_ % warp_size == 0) shared[thread_ / warp_size] = value;
      ptx::sync_block();
      value = shared[0];
      RJ_UNROLL
      for (int warp = 1; warp < threads / warp_size; ++warp) value = combine<Largest>(value, shared[warp]);
    }
    return value;
  }

  /// One round: adds the products for `Count` values of k, where `left` starts at that column and `right` at that row.
  template <int LeftPitch, int RightPitch, int Count = step>
  RJ_FN void multiply(Patch& sums, const Entry* left, const Entry* right) const {
    if constexpr (tensor_cores) {
      multiply_on_tensor_cores<LeftPitch, RightPitch>(sums, left, right);
    } else {
      Pack<Entry, step> a[rows];
      RJ_UNROLL
      for (int i = 0; i < rows; ++i) a[i] = read<step>(left + y_ * LeftPitch + i * row_step * LeftPitch);
      RJ_UNROLL
      for (int k = 0; k < Count; ++k) {
        RJ_UNROLL
        for (int j = 0; j < runs; ++j) {
          const Run b = read<run>(right + x_ * run + (k * RightPitch + j * run_step * run));
          RJ_UNROLL
          for (int e = 0; e < rows * run; ++e)
            multiply_add(sums[e / run][j].at[e % run], a[e / run].at[k], b.at[e % run]);
        }
      }
    }
  }

 private:
  template <int Count>
  static RJ_FN Pack<Entry, Count> read(const Entry* from) {
    return *reinterpret_cast<const Pack<Entry, Count>*>(from);
  }

  template <int LeftPitch, int RightPitch>
  RJ_FN void multiply_on_tensor_cores(Patch& sums, const Entry* left, const Entry* right) const {
    constexpr int parts = Kind::parts;
    const int g = y_ % 8;
    const int t = x_ % 4;
    ptx::LeftF64 a[parts][rows];
    RJ_UNROLL
    for (int i = 0; i < rows; ++i) {
      const Entry entry = read<1>(left + (y_ * LeftPitch + t) + i * row_step * LeftPitch).at[0];
      RJ_UNROLL
      for (int p = 0; p < parts; ++p) a[p][i] = ptx::LeftF64(entry.part[p]);
    }
    RJ_UNROLL
    for (int j = 0; j < runs; ++j) {
      const Entry entry = read<1>(right + (t * RightPitch + (x_ - t) * run + g) + j * run_step * run).at[0];
      const ptx::RightF64 real_part(entry.part[0]);
      add_column(sums, j, 0, a[0], real_part);
      if constexpr (parts == 2) {
        add_column(sums, j, 1, a[1], real_part);
        add_column(sums, j, 0, a[1], ptx::RightF64(-entry.part[1]));
        add_column(sums, j, 1, a[0], ptx::RightF64(entry.part[1]));
      }
    }
  }

  static RJ_FN void add_column(Patch& sums, int j, int part, const ptx::LeftF64 (&a)[rows], const ptx::RightF64& b) {
    const auto sum = [&](int i, int e) RJ_LAMBDA -> Float& { return sums[i][j].at[e].part[part]; };
    RJ_UNROLL
    for (int i = 0; i + 1 < rows; i += 2) {
      ptx::mma_f64(sum(i, 0), sum(i, 1), sum(i + 1, 0), sum(i + 1, 1), a[i], a[i + 1], b);
    }
    if constexpr (rows % 2 == 1) ptx::mma_f64(sum(rows - 1, 0), sum(rows - 1, 1), a[rows - 1], b);
  }

  u32 thread_;
  int y_;
  int x_;
};

}  // namespace rudajit::expm
