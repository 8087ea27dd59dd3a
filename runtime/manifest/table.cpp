// The only file that knows TOML.
#include "runtime/manifest/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "rudajit/error.hpp"
#include "runtime/manifest/toml.hpp"

namespace rudajit::manifest {
namespace {

constexpr std::size_t max_bytes = std::size_t{16} << 20;
constexpr int max_dots_on_a_line = 500;

int line_of(const toml::node& node) { return static_cast<int>(node.source().begin.line); }

/// Refuses what the parser cannot bear, or would not explain. It recurses once for each dot in a key.
void check_text(std::string_view text) {
  int line = 1;
  int dots = 0;
  for (const char c : text) {
    if (c == '\0') throw Mistake{line, "a manifest is text in UTF-8, and this is a binary file or UTF-16"};
    if (c == '.' && ++dots > max_dots_on_a_line) {
      throw Mistake{line, fmt::format("a line may have at most {} dots", max_dots_on_a_line)};
    }
    if (c != '\n') continue;
    ++line;
    dots = 0;
  }
}

Value value_of(std::string_view key, const toml::node& node, bool takes_floats = false) {
  const int line = line_of(node);
  if (const auto* truth = node.as_boolean()) return {truth->get(), line};
  if (const auto* number = node.as_integer()) return {number->get(), line};
  if (const auto* text = node.as_string()) return {text->get(), line};
  if (takes_floats && node.is_floating_point()) return {fmt::format("{:#}", node.as_floating_point()->get()), line};
  if (!node.is_array()) {
    throw Mistake{line, fmt::format("{:?} takes whole numbers, true, false, texts in quotes, or lists of them", key)};
  }
  Value::List list;
  for (const toml::node& item : *node.as_array()) list.push_back(value_of(key, item, takes_floats));
  return {std::move(list), line};
}

Table table_of(Table::Kind kind, const toml::table& source) {
  Table table{.kind = kind, .line = line_of(source), .values = {}, .parameters = {}};
  for (const auto& [key, node] : source) {
    if (kind != Table::Kind::kernel || key != "parameters") {
      table.values.emplace(key.str(), value_of(key, node));
    } else if (const toml::table* parameters = node.as_table()) {
      for (const auto& [name, values] : *parameters) table.parameters.emplace(name.str(), value_of(name, values, true));
    } else {
      throw Mistake{line_of(node), "parameters: it takes a table, such as { rows = [1, 2] }"};
    }
  }
  return table;
}

toml::table parse(std::string_view text) try { return toml::parse(text); } catch (const toml::parse_error& error) {
  throw Mistake{static_cast<int>(error.source().begin.line), std::string(error.description())};
}

}  // namespace

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 1 << 16> piece; file && text.size() <= max_bytes;) {
    text.append(piece.data(), file.read(piece.data(), piece.size()).gcount());
  }
  if (text.size() > max_bytes) throw Error(fmt::format("{}: a manifest has at most {} MiB", path, max_bytes >> 20));
  if (!file.eof()) throw Error(fmt::format("{}: {}", path, std::generic_category().message(errno)));
  return text;
}

std::vector<Table> read_tables(std::string_view text) {
  check_text(text);
  std::vector<Table> tables;
  const toml::table document = parse(text);
  for (const auto& [key, node] : document) {
    if (key != "operation" && key != "kernel") {
      throw Mistake{line_of(node), fmt::format("{:?} is neither [[operation]] nor [[kernel]]", key.str())};
    }
    if (!node.is_array_of_tables()) {
      throw Mistake{line_of(node), fmt::format("{0}: write [[{0}]], in double brackets, above each one", key.str())};
    }
    const Table::Kind kind = key == "kernel" ? Table::Kind::kernel : Table::Kind::operation;
    for (const toml::node& item : *node.as_array()) tables.push_back(table_of(kind, *item.as_table()));
  }
  std::ranges::sort(tables, {}, &Table::line);
  return tables;
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    const bool control = static_cast<unsigned char>(c) < ' ' || c == '\x7f';
    result += control ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return result + '"';
}

}  // namespace rudajit::manifest
