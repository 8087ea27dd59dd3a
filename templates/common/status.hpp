// How a kernel reports a bad index.
#pragma once

#include "common/base.hpp"

namespace rudajit {

struct Status {
  i32* word;
  i32 mark;  ///< never 0

  /// Any number of threads may do this at once.
  RJ_FN void set() const { *static_cast<volatile i32*>(word) = mark; }
};

}  // namespace rudajit
