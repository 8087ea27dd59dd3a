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

/// A NaN wins. The names min and max are those of the functions that an expression calls.
struct minimum : BuiltIn {
  template <class T>
  static RJ_FN T of(T a, T b) {
    return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
  }
};

struct maximum : BuiltIn {
  template <class T>
  static RJ_FN T of(T a, T b) {
    return b > a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
  }
};

}  // namespace rudajit::expression::scans
