// A manifest as plain data, each value with its line. docs/manifests.md states the format.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace rudajit::manifest {

struct Value {
  using List = std::vector<Value>;
  std::variant<bool, std::int64_t, std::string, List> data;
  int line = 0;
};

using Values = std::map<std::string, Value, std::less<>>;

/// One [[operation]] or [[kernel]].
struct Table {
  enum class Kind : std::uint8_t { operation, kernel };

  Kind kind = Kind::operation;
  int line = 0;
  Values values;
  Values parameters;  ///< a kernel's table of that name
};

/// What is wrong with a manifest, and where.
struct Mistake {
  int line = 0;
  std::string reason;
};

/// Throws Error, naming the file and the cause. It may be a pipe.
std::string read_text(const std::string& path);

/// In the order of the text. Throws Mistake.
std::vector<Table> read_tables(std::string_view text);

/// As a TOML string.
std::string quoted(std::string_view text);

}  // namespace rudajit::manifest
