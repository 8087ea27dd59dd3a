// A library that is opened at run time, and stays open until the process ends.
#pragma once

#include <string>

namespace rudajit {

class SharedLibrary {
 public:
  /// Takes a path, or a name for the system to search. Throws Error with the system's reason.
  explicit SharedLibrary(const std::string& name);
  /// One of rudajit's own, from ../lib as seen from the program or library that holds this code.
  static SharedLibrary own_module(const std::string& file_name);

  [[nodiscard]] std::string path() const;

  /// Throws Error if the library lacks it.
  template <class Function>
  [[nodiscard]] Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  [[nodiscard]] void* symbol(const char* name) const;

  void* handle_;
};

/// What a path holds before its last slash.
std::string folder_of(const std::string& path);

}  // namespace rudajit
