// The parameters of a user's kernel. The compiler works them out, and the runtime finds them in the binary.
#pragma once

#include "common/base.hpp"

namespace rudajit {

struct ParameterType {
  enum class Kind : u8 { other, boolean, signed_integer, unsigned_integer, floating, bfloat };

  Kind kind = Kind::other;  ///< of the value, or of what a pointer points to
  u8 alignment = 1;
  u8 bytes = 0;
  bool pointer = false;
  bool writes = false;  ///< a pointer to something that is not const
};

struct Signature {
  static constexpr int most_parameters = 64;

  char mark[24] = "\x7frudajit signature 1\x7f";
  u8 count = 0;
  ParameterType parameters[most_parameters] = {};
};

}  // namespace rudajit
