// Neighbouring values of a tensor, which move in one access.
#pragma once

#include "common/numbers.hpp"
#include "cuda/ptx.cuh"

namespace rudajit::cuda {

template <class Type, int Count>
struct Values {
  using Stored = typename Type::Storage;
  static constexpr bool halves = sizeof(Stored) == 2;

  Words<Count * sizeof(Stored) / 4> words;

  /// Rounds `value_at(0)` and on to the type.
  template <class ValueAt>
  static RJ_FN Values of(const ValueAt& value_at) {
    Values values;
    RJ_UNROLL
    for (int i = 0; i < Count; i += halves ? 2 : 1) {
      if constexpr (!halves) {
        values.words.word[i] = bits_as<u32>(value_at(i));
      } else if constexpr (RJ_SM >= 80) {
        values.words.word[i / 2] = ptx::make_pair<Type>(value_at(i), value_at(i + 1));
      } else {
        values.words.word[i / 2] = Type::narrow(value_at(i)) | u32{Type::narrow(value_at(i + 1))} << 16;
      }
    }
    return values;
  }

  [[nodiscard]] RJ_FN Stored stored(int i) const {
    if constexpr (halves) {
      return static_cast<u16>(words.word[i / 2] >> i % 2 * 16);
    } else {
      return bits_as<float>(words.word[i]);
    }
  }

  [[nodiscard]] RJ_FN float operator[](int i) const { return Type::widen(stored(i)); }
};

template <int Count>
struct alignas(lesser(4 * Count, 16)) Floats {
  float value[Count];
};

/// As many as fill the widest access.
template <class Type>
inline constexpr int vector_values = 16 / sizeof(typename Type::Storage);
template <class Type>
using Vector = Values<Type, vector_values<Type>>;

}  // namespace rudajit::cuda
