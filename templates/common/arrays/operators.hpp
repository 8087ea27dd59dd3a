// The built-in operators of a scan, in the form that a user's expression takes. These work on vectors too.
#pragma once

#include "common/base.hpp"

namespace rudajit::expression::scans {

struct BuiltIn {};

struct sum : BuiltIn {
  template <class T>
  static RJ_FN T of(T a, T b) {
    return a + b;
  }
};

struct product : BuiltIn {
  template <class T>
  static RJ_FN T of(T a, T b) {
    if constexpr (same_type<T, u16>) {
      return u32{a} * b;  // as an int it could overflow
    } else {
      return a * b;
    }
  }
};

/// A NaN wins; `of_numbers` is quicker, and right unless b is one. The names min and max are an expression's functions.
struct minimum : BuiltIn {
  template <class T>
  static RJ_FN T of_numbers(T a, T b) {
    return b < a ? b : a;
  }

  template <class T>
  static RJ_FN T of(T a, T b) {
    return b != b ? b : of_numbers(a, b);  // NOLINT(misc-redundant-expression)
  }
};

struct maximum : BuiltIn {
  template <class T>
  static RJ_FN T of_numbers(T a, T b) {
    return b > a ? b : a;
  }

  template <class T>
  static RJ_FN T of(T a, T b) {
    return b != b ? b : of_numbers(a, b);  // NOLINT(misc-redundant-expression)
  }
};

}  // namespace rudajit::expression::scans
