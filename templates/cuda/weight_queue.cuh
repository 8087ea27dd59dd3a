// A warp's own queue of steps on their way from global memory.
#pragma once

#include "cuda/decode.cuh"

namespace rudajit::cuda {

/// Gives every `stride`-th of `count` steps, from each of `Tiles` places. The next `Depth` are being copied to the
/// warp's shared memory meanwhile: loads to registers cannot run that far ahead, as their waits get mixed up.
/// With a depth of 0, steps are only brought as far as L2.
template <class Format, int Depth, int Tiles = 1>
class WeightQueue {
  static_assert(Depth == 0 || (RJ_SM >= 80 && Format::layout.family != Family::floats),
                "a depth above 0 needs sm_80, and a format that is read to registers at once");

 public:
  static constexpr int step_bytes = Decoder<Format>::layout.bytes;
  static constexpr int shared_bytes = Depth * Tiles * step_bytes;

  /// Asks for the first step. fill() asks for the rest.
  RJ_FN WeightQueue(const u8* const (&first)[Tiles], int count, int stride, u8* shared, int lane)
      : left_(count), stride_(stride), shared_(shared), lane_(lane) {
    RJ_UNROLL
    for (int tile = 0; tile < Tiles; ++tile) next_[tile] = first[tile] + (Depth > 0 ? 16 * lane : 0);
    if constexpr (Depth > 0) start_copy(shared);
  }

  RJ_FN void fill() {
    RJ_UNROLL
    for (int slot = 1; slot < Depth; ++slot) start_copy(shared_ + slot * Tiles * step_bytes);
    if constexpr (Depth == 0) prefetch(1);
  }

  [[nodiscard]] RJ_FN bool empty() const { return left_ <= -Depth * stride_; }

  RJ_FN void pop(Decoder<Format> (&steps)[Tiles]) {
    if constexpr (Depth == 0) {
      prefetch(2);
      RJ_UNROLL
      for (int tile = 0; tile < Tiles; ++tile) steps[tile].load(next_[tile], lane_);
      advance();
    } else {
      u8* slot = shared_ + slot_offset_;
      ptx::copy_wait<Depth - 1>();
      ptx::sync_warp();
      RJ_UNROLL
      for (int tile = 0; tile < Tiles; ++tile) steps[tile].load(slot + tile * step_bytes, lane_);
      ptx::sync_warp();
      start_copy(slot);
      slot_offset_ = slot_offset_ + Tiles * step_bytes == shared_bytes ? 0 : slot_offset_ + Tiles * step_bytes;
    }
  }

 private:
  RJ_FN void advance() {
    left_ -= stride_;
    RJ_UNROLL
    for (int tile = 0; tile < Tiles; ++tile) next_[tile] += static_cast<u32>(stride_ * step_bytes);
  }

  RJ_FN void prefetch(int ahead) const {
    RJ_UNROLL
    for (int tile = 0; tile < Tiles; ++tile) {
      if (left_ > ahead * stride_) ptx::prefetch_range(next_[tile] + ahead * stride_ * step_bytes, step_bytes, lane_);
    }
  }

  /// Past the end it commits an empty group, so that pop() can always count the same number back.
  RJ_FN void start_copy(u8* slot) {
    RJ_UNROLL
    for (int tile = 0; tile < Tiles; ++tile) {
      RJ_UNROLL
      for (int offset = 0; offset < step_bytes; offset += 16 * warp_size) {
        if (left_ > (offset + 16 * warp_size <= step_bytes ? 0 : last_copy_above_)) {
          ptx::copy_async(slot + 16 * lane_ + tile * step_bytes + offset, next_[tile] + offset);
        }
      }
    }
    ptx::copy_commit();
    advance();
  }

  const u8* next_[Tiles];
  int left_;
  int stride_;
  u8* shared_;
  int slot_offset_ = 0;
  int lane_;
  /// A step's last copy takes only some lanes; for the others this is a count that is never left. One test spares a
  /// branch.
  int last_copy_above_ = 16 * lane_ < step_bytes % (16 * warp_size) ? 0 : 1 << 30;
};

}  // namespace rudajit::cuda
