#include "support/system.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "rudajit/error.hpp"
#include "support/devices.hpp"

namespace rudajit::test {
namespace {

namespace fs = std::filesystem;

constexpr unsigned seconds_until_hung = 120;

void assign(const char* name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name, value->c_str(), 1);
  } else {
    unsetenv(name);
  }
}

}  // namespace

std::string build_folder() { return fs::canonical("/proc/self/exe").parent_path().parent_path(); }

std::string read_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_text(const std::string& path, const std::string& text) { std::ofstream(path, std::ios::binary) << text; }

TemporaryFolder::TemporaryFolder() : path_(fs::temp_directory_path() / "rudajit-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<std::string> TemporaryFolder::files() const {
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path_)) {
    if (!entry.is_directory()) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

ScopedVariable::ScopedVariable(const char* name, const std::optional<std::string>& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  assign(name, value);
}

ScopedVariable::~ScopedVariable() { assign(name_, before_); }

Child::Child(const std::function<bool()>& body) : id_(fork()) {
  if (id_ < 0) throw std::runtime_error("cannot fork");
  if (id_ > 0) return;
  alarm(seconds_until_hung);
  try {
    _exit(body() ? 0 : 1);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "in a child process: %s\n", error.what());
    _exit(1);
  }
}

Child::~Child() {
  signal(SIGKILL);
  succeeds();
}

bool Child::works_beside_threads() {
#ifdef __SANITIZE_THREAD__
  report_skipped("ThreadSanitizer cannot follow a fork while other threads run");
  return false;
#else
  return true;
#endif
}

void Child::signal(int number) const {
  if (id_ != 0) kill(id_, number);
}

bool Child::succeeds() {
  int status = -1;
  if (id_ != 0) waitpid(std::exchange(id_, 0), &status, 0);
  return status == 0;
}

std::string error_of(const std::function<void()>& body) {
  try {
    body();
    return "no error";
  } catch (const Error& error) {
    return error.what();
  }
}

std::ostream& operator<<(std::ostream& stream, const Holds& holds) { return stream << "..." << holds.part << "..."; }

}  // namespace rudajit::test
