// One of two types.
#pragma once

namespace rudajit {

template <bool First, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool First, class A, class B>
using Choose = typename Choice<First, A, B>::Type;

}  // namespace rudajit
