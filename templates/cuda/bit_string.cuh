// A string of bits in registers, loaded in the pieces of step_layout.hpp.
#pragma once

#include "cuda/words.hpp"

namespace rudajit::cuda {

template <int Bytes>
struct BitString {
  u32 words[divide_up(Bytes, 4)];

  /// `address(byte)` says where the piece that starts at that byte lies.
  template <int Start = 0, class Address>
  RJ_FN void load(const Address& address) {
    constexpr int left = Bytes - Start;
    if constexpr (left >= 4) {
      constexpr int count = left >= 16 ? 4 : left / 8 + 1;
      const auto piece = *reinterpret_cast<const Words<count>*>(address(Constant<Start>{}));
      RJ_UNROLL
      for (int i = 0; i < count; ++i) words[Start / 4 + i] = piece.word[i];
      load<Start + 4 * count>(address);
    } else if constexpr (left > 0) {
      u32 tail = 0;
      if constexpr (left >= 2) tail = *reinterpret_cast<const u16*>(address(Constant<Start>{}));
      if constexpr (left != 2) tail += static_cast<u32>(*address(Constant<Bytes - 1>{})) << 8 * (left - 1);
      words[Start / 4] = tail;
    }
  }

  /// The field, with its lowest bit moved to bit `To`.
  template <int Start, int Width, int To = 0>
  [[nodiscard]] RJ_FN u32 field() const {
    constexpr int shift = Start % 32;
    constexpr u32 mask = static_cast<u32>((u64{1} << Width) - 1) << To;
    if constexpr (shift + Width > 32) {
      return static_cast<u32>((u64{words[Start / 32 + 1]} << 32 | words[Start / 32]) >> (shift - To)) & mask;
    } else {
      return move_bits<shift, To>(words[Start / 32]) & mask;
    }
  }

  /// step * field + base. The field is converted where it lies, which saves its shift.
  template <int Start, int Width>
  [[nodiscard]] RJ_FN float scaled_field(float step, float base) const {
    constexpr int place = Start % 32 + Width > 32 ? 0 : Start % 32;
    return static_cast<float>(field<Start, Width, place>()) * (step / static_cast<float>(1U << place)) + base;
  }

  template <int From, int To>
  static RJ_FN u32 move_bits(u32 bits) {
    if constexpr (From >= To) {
      return bits >> (From - To);
    } else {
      return bits << (To - From);
    }
  }
};

}  // namespace rudajit::cuda
