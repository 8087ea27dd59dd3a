// Everything that rudajit throws.
#pragma once

#include <stdexcept>

namespace rudajit {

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

/// Kernel source that does not compile. The text names file, line and parameter values.
class CompileError : public Error {
 public:
  using Error::Error;
};

}  // namespace rudajit
