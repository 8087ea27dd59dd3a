// Calls into the CUDA driver and cuBLAS, which only a run on a GPU opens.
#pragma once

#include <string>

#include "codegen/shared_library.hpp"
#include "rudajit/error.hpp"

namespace rudajit::bench {

/// For a function that returns 0 on success. The arguments must have exactly the sizes that it declares.
template <class... Arguments>
void call(const SharedLibrary& library, const char* name, Arguments... arguments) {
  const int status = library.function<int(Arguments...)>(name)(arguments...);
  if (status != 0) throw Error(std::string(name) + " failed with status " + std::to_string(status));
}

}  // namespace rudajit::bench
