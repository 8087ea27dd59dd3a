// Folders, variables, processes and errors for tests.
#pragma once

#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace rudajit::test {

/// The folder that holds bin/ and lib/.
std::string build_folder();

std::string read_text(const std::string& path);
void write_text(const std::string& path, const std::string& text);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// The paths of the files below it, sorted.
  [[nodiscard]] std::vector<std::string> files() const;

 private:
  std::string path_;
};

/// Sets an environment variable, or with no value unsets it, while this lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// An empty disk cache that the library uses while this lives.
struct FreshCache {
  TemporaryFolder folder{};
  ScopedVariable writable{"RUDAJIT_CACHE_DIR", folder.path()};
  ScopedVariable read_only{"RUDAJIT_CACHE_PATH", std::nullopt};
};

/// A forked process, killed if it hangs or if this goes first.
class Child {
 public:
  /// The body cannot use doctest's assertions: it returns whether all went well.
  explicit Child(const std::function<bool()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Whether one may be made while other threads run. If not, it reports the test as skipped.
  static bool works_beside_threads();

  void signal(int number) const;
  /// Waits for its end.
  bool succeeds();

 private:
  int id_;
};

/// The text of the rudajit::Error that the body throws, or else "no error".
std::string error_of(const std::function<void()>& body);

/// In an assertion, equals any text that holds the part: CHECK(error_of(...) == Holds{"line 3"}).
struct Holds {
  std::string part;
  friend bool operator==(const std::string& text, const Holds& holds) {
    return text.find(holds.part) != std::string::npos;
  }
};

std::ostream& operator<<(std::ostream& stream, const Holds& holds);

}  // namespace rudajit::test
