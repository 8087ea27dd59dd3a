// Running tests in a new process, and finding the project's own files.
#pragma once

#include <string>

#include "support/system.hpp"

namespace rudajit::test {

/// The checkout. On a machine that has only the GPU kit, that kit.
std::string source_folder();

/// Of a shell command.
bool succeeds(const std::string& command);

/// Runs a case that is skipped otherwise, in a new process. `prefix` stands before the command.
bool passes_alone(const std::string& program, const std::string& test_case, const std::string& prefix);

/// This program in another place, with the loader beside it but not the host compiler.
class MovedProgram : public TemporaryFolder {
 public:
  MovedProgram();
  [[nodiscard]] std::string program() const { return path() + "/bin/program"; }
};

}  // namespace rudajit::test
