// matrix_exp on a GPU for matrices that fit on a multiprocessor. A team, from two lanes to a block, keeps one in its
// registers. Only the two operands of the running product are in shared memory.
#pragma once

#include "common/matrix_exp/exponentiate.hpp"
#include "cuda/matrix_exp/patch.cuh"

namespace rudajit::expm {

/// `Order` is 0 for a variant that takes any order that its patches cover.
template <class Stored, class Layout, class Compute, int Order, int Down, int Across, int Rows, int Runs>
class Teams {
  using K = Kind<Stored, Layout, Compute>;
  using Float = typename K::Float;
  using Entry = EntryOf<K>;
  struct Geometry {
    static constexpr TeamShape shape{{entry_type<K>, Down, Across, Rows, Runs, RJ_SM}};
  };
  using Own = Seat<K, Geometry>;
  using Patch = typename Own::Patch;
  using Run = typename Own::Run;

  static constexpr int team = Down * Across;
  static constexpr int matrices = Geometry::shape.group_matrices();
  static constexpr int groups = Geometry::shape.groups();
  static constexpr int pitch = Geometry::shape.pitch(Geometry::shape.width());
  static constexpr int team_entries = Geometry::shape.team_entries();
  static constexpr int operand_entries = Geometry::shape.operand_entries();
  static constexpr int operand_bytes = Geometry::shape.operand_bytes();
  static constexpr int covered = lesser(Geometry::shape.height(), Geometry::shape.width());
  static_assert(Order <= covered, "the patches must cover the matrix");
  static_assert(team >= warp_size || (Order != 0 && warp_size % team == 0), "small teams must fill a warp");

 public:
  using Arguments = Batch;
  static constexpr int threads = Geometry::shape.block_threads();
  static constexpr int blocks_per_sm = Geometry::shape.blocks_per_sm();

  static RJ_FN void run(const Arguments& batch) {
    u8* const memory = ptx::shared_memory();
    const Mover in = mover(batch, memory, blockIdx.x, threadIdx.x);
    if (in.first >= batch.count) return;
    const u32 thread = in.thread;
    Teams engine(batch.order, thread % team, in.shared + thread / team * team_entries,
                 reinterpret_cast<Float*>(memory + operand_bytes));

    in.load();
    sync();
    engine.take_input();
    exponentiate(engine);
    engine.publish<0>(engine.held_[result]);
    mover(batch, memory, opaque(blockIdx.x), opaque(threadIdx.x)).store();
  }

  using Real = Float;
  /// Teams that share a warp would take turns if their degrees differed.
  static constexpr bool adaptive = team >= warp_size;

  static RJ_FN bool any(bool mask) { return adaptive ? mask : __any_sync(cuda::all_lanes, mask) != 0; }

  RJ_FN Float squares() { return seat_.total(seat_.own_squares(held_[0]), partial_sums_); }

  RJ_FN Float scale(Float factor) {
    for_entries([&](int i, int j, int e) RJ_LAMBDA { scale_by(held_[0][i][j].at[e], factor); });
    return squares();
  }

  /// A is the first operand now.
  [[nodiscard]] RJ_FN Float line_norm() const {
    Float largest = 0;
    RJ_LOOP
    for (int column = threadIdx.x % team; column < order_; column += team) {
      Float sum = 0;
      RJ_UNROLL_BY(8)
      for (int row = 0; row < order_; ++row) sum += sum_of_magnitudes(operands_[row * pitch + column]);
      largest = greater(largest, sum);
    }
    return seat_.template total<true>(largest, partial_sums_);
  }

  /// While the powers are made, A^2 moves to the second operand for good, and its registers take A^6.
  template <Stage Which>
  RJ_FN Float multiply(Float feed) {
    if constexpr (Which == Stage::second_power) {
      publish<0>(held_[0]);
      return measured_product<0, 0>(held_[1]);
    } else if constexpr (Which == Stage::third_power) {
      publish<1>(held_[1]);
      return measured_product<1, 0>(held_[2]);
    } else if constexpr (Which == Stage::sixth_power) {
      publish<0>(held_[2]);
      return measured_product<0, 0>(held_[1]);
    } else if constexpr (Which == Stage::inner_product) {
      sync();
      add_product<0, slot_count(sizeof(Float)) - 1 - left>(held_[middle]);
      for_entries([&](int i, int j, int e)
                      RJ_LAMBDA { add_multiple(held_[outer][i][j].at[e], held_[middle][i][j].at[e], feed); });
    } else {
      sync();
      write<0>(held_[outer]);
      write<1>(held_[middle]);
      sync();
      // Summed apart, or each small term would be rounded to the size of I.
      seat_.clear(held_[middle]);
      add_product<0, 1>(held_[middle]);
      for_entries([&](int i, int j, int e)
                      RJ_LAMBDA { add_multiple(held_[result][i][j].at[e], held_[middle][i][j].at[e], Float{1}); });
    }
    return 0;
  }

  /// `left` and `right` go straight to the operands.
  template <int Degree>
  RJ_FN void mix(Float scale) {
    using Mix = Mixer<Degree, Float>;
    const Mix mixer(scale);
    sync();
    seat_.for_runs([&](int i, int j, int row, int column) RJ_LAMBDA {
      Run runs[5] = {held_[0][i][j]};
      if constexpr (Mix::powers > 1) runs[1] = Mix::powers == 4 ? operand<1>(i, j) : held_[1][i][j];
      if constexpr (Mix::powers > 2) runs[2] = held_[2][i][j];
      if constexpr (Mix::powers > 3) runs[3] = held_[1][i][j];
      Own::mix(mixer, runs, row - column);
      RJ_UNROLL
      for (int t = 0; t < lesser(3, Mix::terms); ++t) held_[t][i][j] = runs[t];
      if constexpr (Mix::terms > left) operand<0>(i, j) = runs[left];
      if constexpr (Mix::terms > right) operand<1>(i, j) = runs[right];
    });
  }

  RJ_FN void square(bool active) {
    publish<0>(held_[result]);
    if (!active) return;
    seat_.clear(held_[result]);
    add_product<0, 0>(held_[result]);
  }

 private:
  using Mover = Staging<K, Order, Order == 0 ? covered : Order, matrices * team, matrices, pitch, team_entries>;

  static RJ_FN Mover mover(const Batch& batch, u8* memory, u32 block, u32 thread) {
    const u32 group = thread / (matrices * team);
    return {batch, (i64{block} * groups + group) * matrices,
            reinterpret_cast<Entry*>(memory) + group * matrices * team_entries,
            static_cast<int>(thread % (matrices * team))};
  }

  /// Hides a value from the compiler, which would else keep all that follows from it in registers throughout.
  static RJ_FN u32 opaque(u32 value) {
    asm volatile("" : "+r"(value));
    return value;
  }

  RJ_FN Teams(int order, u32 thread, Entry* operands, Float* partial_sums)
      : order_(Order == 0 ? order : Order), seat_(thread), operands_(operands), partial_sums_(partial_sums) {
    const u32 address = opaque(__cvta_generic_to_shared(seat_.first_entry(operands, pitch)));
    own_ = static_cast<Entry*>(__cvta_shared_to_generic(address));
  }

  static RJ_FN void sync() {
    if constexpr (team > warp_size) {
      ptx::sync_block();
    } else {
      ptx::sync_warp();
    }
  }

  template <class Body>
  RJ_FN void for_entries(const Body& body) const {
    seat_.for_runs([&](int i, int j, int /*row*/, int /*column*/) RJ_LAMBDA {
      RJ_UNROLL
      for (int e = 0; e < Own::run; ++e) body(i, j, e);
    });
  }

  template <int Index>
  [[nodiscard]] RJ_FN Run& operand(int i, int j) const {
    return Own::run_from(own_ + Index * operand_entries, pitch, i, j);
  }

  /// Beyond the order, the matrix is padded with zeros.
  RJ_FN void take_input() {
    constexpr bool padded = Order != Down * Rows || Order != Across * Runs * Own::run;
    seat_.for_runs([&](int i, int j, int row, int column) RJ_LAMBDA {
      held_[0][i][j] = operand<0>(i, j);
      RJ_UNROLL
      for (int e = 0; e < Own::run; ++e) {
        if (padded && (row >= order_ || column + e >= order_)) held_[0][i][j].at[e] = {};
      }
    });
  }

  template <int Index>
  RJ_FN void write(const Patch& patch) const {
    seat_.for_runs([&](int i, int j, int /*row*/, int /*column*/) RJ_LAMBDA { operand<Index>(i, j) = patch[i][j]; });
  }

  template <int Index>
  RJ_FN void publish(const Patch& patch) const {
    sync();
    write<Index>(patch);
    sync();
  }

  template <int Left, int Right>
  RJ_FN void add_product(Patch& sums) const {
    const Entry* a = operands_ + Left * operand_entries;
    const Entry* b = operands_ + Right * operand_entries;
    constexpr int rest = Order % Own::step;
    // Longer loops stay rolled, for the sake of the instruction cache.
    constexpr int unroll = Order != 0 && Order <= 12 ? Order : 1 + (Rows * Runs <= 4 ? 1 : 0);
    // After a dominant term on the diagonal, the small ones would be rounded away, so a long sum ends near it.
    int k = Order == 0 ? seat_.diagonal_end() : 0;
    RJ_UNROLL_BY(unroll)
    for (int done = 0; done < order_ - rest; done += Own::step, k += Own::step) {
      if (Order == 0 && k >= order_) k = 0;
      seat_.template multiply<pitch, pitch>(sums, a + k, b + k * pitch);
    }
    if constexpr (rest != 0) seat_.template multiply<pitch, pitch, rest>(sums, a + k, b + k * pitch);
  }

  template <int Left, int Right>
  RJ_FN Float measured_product(Patch& sums) const {
    seat_.clear(sums);
    add_product<Left, Right>(sums);
    return seat_.total(seat_.own_squares(sums), partial_sums_);
  }

  int order_;
  Own seat_;
  Entry* operands_;
  Entry* own_;
  Float* partial_sums_;
  Patch held_[3];
};

}  // namespace rudajit::expm
