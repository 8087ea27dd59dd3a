// A user's CUDA source, with all that it includes, as the compilers get it.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/templates.hpp"

namespace rudajit {

/// It holds no path of this machine's where the compiler sees it, so the files can move and keep their key.
struct UserSource {
  /// Reads the file, unless `text` stands for it, and then its includes. Throws Error or ArgumentError.
  /// An empty entry is the text's only __global__ function.
  static UserSource read(const std::filesystem::path& path, const std::optional<std::string>& text, std::string entry);

  struct File {
    std::string path;  ///< made up; each #include has been rewritten to name one
    std::string text;
    auto operator<=>(const File&) const = default;
  };

  std::string path;                 ///< absolute
  std::optional<std::string> text;  ///< as given, if it came from no file
  std::string entry;
  std::vector<File> files;  ///< the first is the kernel's own

  /// FILE.cu:ENTRY, with no folder and no odd character.
  [[nodiscard]] std::string name() const;
  /// The entry's address, as an expression in the generated source.
  [[nodiscard]] std::string entry_address() const;
  auto operator<=>(const UserSource&) const = default;
};

/// A value as users write it: 128, true, 0.5, 0.5f, float16, q4_k, or a list of one kind, as in [1, 2].
struct ComptimeValue {
  /// Throws ArgumentError.
  static ComptimeValue parse(const std::string& name, std::string_view text);

  std::string text;        ///< one spelling for each value
  std::string definition;  ///< C++, for namespace comptime
  std::vector<std::string> headers;
  auto operator<=>(const ComptimeValue&) const = default;
};

/// What a KernelTemplate of a user's has in place of a header and parameters.
struct UserKernel {
  const UserSource* source;
  std::map<std::string, ComptimeValue> values;
  auto operator<=>(const UserKernel&) const = default;
};

}  // namespace rudajit
