// What every user's kernel sees with no include: the types that comptime values stand for.
#pragma once

#include "common/numbers.hpp"

namespace rudajit {

/// A 16-bit float. It converts from and to float, which does the arithmetic.
template <class Type>
struct Half {
  Half() = default;
  RJ_FN Half(float value) : bits(Type::narrow(value)) {}
  RJ_FN operator float() const { return Type::widen(bits); }
  RJ_FN Half& operator+=(float other) { return *this = *this + other; }
  RJ_FN Half& operator-=(float other) { return *this = *this - other; }
  RJ_FN Half& operator*=(float other) { return *this = *this * other; }
  RJ_FN Half& operator/=(float other) { return *this = *this / other; }

  u16 bits;
};

using float16 = Half<types::float16>;
using bfloat16 = Half<types::bfloat16>;

/// A comptime array of types or formats: `List::at<i>`, for i below `List::size`.
template <class First, class... Rest>
struct TypeList {
  template <int Index, bool = Index == 0>
  struct Pick {
    using Type = typename TypeList<Rest...>::template at<Index - 1>;
  };
  template <int Index>
  struct Pick<Index, true> {
    using Type = First;
  };

  static constexpr int size = 1 + sizeof...(Rest);
  template <int Index>
  using at = typename Pick<Index>::Type;
};

}  // namespace rudajit
