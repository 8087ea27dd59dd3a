// What librudajit-clang.so exports. It is built with the library, so C++ types may cross.
#pragma once

#include <string>
#include <vector>

#include "codegen/source.hpp"

namespace rudajit {

struct ClangJob {
  std::vector<std::string> options;
  const Source* source = nullptr;
  bool assembly = false;
  bool check_accesses = false;  ///< for the simulator
  bool guard_divisions = false;

  bool succeeded = false;
  std::string code{};
  std::string log{};
};

}  // namespace rudajit

extern "C" const char* rudajit_clang_version();
extern "C" void rudajit_clang_compile(rudajit::ClangJob& job);
