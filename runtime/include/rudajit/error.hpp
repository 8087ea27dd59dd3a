// Everything that rudajit throws.
#pragma once

#include <stdexcept>

#include "rudajit/export.h"

namespace RUDAJIT_API rudajit {

/// A bad file, device or cache. Also the base of the other errors.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bad argument. The text names the argument, what came and what fits.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// An argument of the wrong type, such as an int8 array where floats are due.
class TypeError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

/// An index out of range, which a kernel has found and left unread.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// Kernel source that does not compile. The text names file, line and parameter values.
class CompileError : public Error {
 public:
  using Error::Error;
};

}  // namespace RUDAJIT_API rudajit
