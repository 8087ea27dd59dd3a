// Environment variables.
#pragma once

#include <cstdlib>
#include <string>

namespace rudajit {

/// Empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace rudajit
