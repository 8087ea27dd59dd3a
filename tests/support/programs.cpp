#include "support/programs.hpp"

#include <cstdlib>
#include <filesystem>

namespace rudajit::test {

namespace fs = std::filesystem;

std::string source_folder() { return fs::canonical(build_folder() + "/tests/data").parent_path().parent_path(); }

bool succeeds(const std::string& command) {
  return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor)
}

bool passes_alone(const std::string& program, const std::string& test_case, const std::string& prefix) {
  return succeeds(prefix + " '" + program + "' --no-skip --minimal --test-case='" + test_case + "'");
}

MovedProgram::MovedProgram() {
  fs::create_directory(path() + "/bin");
  fs::create_directory(path() + "/lib");
  fs::copy(fs::canonical("/proc/self/exe"), program());
  fs::copy(build_folder() + "/lib/librudajit-linker.so", path() + "/lib");
}

}  // namespace rudajit::test
