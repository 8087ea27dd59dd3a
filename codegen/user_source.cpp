#include "codegen/user_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <set>

#include "rudajit/error.hpp"

namespace rudajit {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_bytes = std::size_t{16} << 20;
constexpr std::size_t most_files = 1000;
constexpr std::size_t nowhere = std::string_view::npos;

bool is_word_character(char c) { return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

/// For a #line, an #error or a comment.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](char c) { return !is_word_character(c) && std::strchr("./+-", c) == nullptr; }, '_');
  return text;
}

std::string read_file(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t bytes = fs::file_size(path, error);
  if (error) throw Error(fmt::format("cannot read {:?}: {}", path.native(), error.message()));
  std::string text(std::min<std::uintmax_t>(bytes, most_bytes + 1), '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text))) {
    throw Error(fmt::format("cannot read {:?}: {}", path.native(), std::strerror(errno)));
  }
  return text;
}

/// However an editor has saved it, with a line end at the end.
std::string plain(std::string_view text, const fs::path& path) {
  if (text.find('\0') != nowhere) throw Error(fmt::format("{:?} is binary or UTF-16; save it as UTF-8", path.native()));
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string lines;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || !text.substr(i + 1).starts_with('\n')) lines += text[i] == '\r' ? '\n' : text[i];
  }
  return lines.ends_with('\n') ? lines : lines + '\n';
}

/// The text with blanks for its comments.
std::string without_comments(std::string text) {
  for (std::size_t i = 0; i + 1 < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' || (c == '\'' && (i == 0 || !is_word_character(text[i - 1])))) {
      for (++i; i < text.size() && text[i] != c && text[i] != '\n';) i += text[i] == '\\' ? 2 : 1;
    } else if (c == '/' && (text[i + 1] == '/' || text[i + 1] == '*')) {
      const std::string_view closing = text[i + 1] == '/' ? "\n" : "*/";
      const std::size_t end = std::min(text.find(closing, i + 2), text.size() - closing.size()) + closing.size();
      for (; i < end; ++i) text[i] = text[i] == '\n' ? '\n' : ' ';
      --i;
    }
  }
  return text;
}

bool take(std::string_view& text, std::string_view word) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

std::string_view take_word(std::string_view& text) {
  take(text, "");
  const std::string_view word = text.substr(0, std::ranges::find_if_not(text, is_word_character) - text.begin());
  text.remove_prefix(word.size());
  return word;
}

std::string only_kernel(const std::string& text, const fs::path& path) {
  const std::string code = without_comments(text);
  constexpr std::string_view mark = "__global__";
  std::set<std::string_view> names;
  for (std::size_t at = code.find(mark); at != nowhere;) {
    const std::size_t next = code.find(mark, at + 1);
    std::string_view rest = std::string_view(code).substr(at, next - at);
    // The name is the first word with a bracket that is no attribute.
    while (!rest.empty()) {
      const std::string_view word = take_word(rest);
      if (word.empty()) rest.remove_prefix(std::min<std::size_t>(1, rest.size()));
      if (word.empty() || !take(rest, "(")) continue;
      if (!word.starts_with("__")) {
        names.insert(word);
        break;
      }
      for (int depth = 1; depth > 0 && !rest.empty(); rest.remove_prefix(1))
        depth += rest[0] == '(' ? 1 : rest[0] == ')' ? -1 : 0;
    }
    at = next;
  }
  if (names.size() == 1) return std::string(*names.begin());
  throw ArgumentError(fmt::format("{:?} has {} __global__ functions{}{}; name the entry", path.filename().native(),
                                  names.size(), names.empty() ? "" : ": ", fmt::join(names, ", ")));
}

/// A compiler would look for an include on the disk, past the key. So each becomes one that it is given, or an error.
class Reader {
 public:
  std::vector<UserSource::File> files;

  std::string add(const fs::path& path, const std::string& shown, const std::string& given) {
    bytes_ += given.size();
    if (bytes_ > most_bytes || files.size() == most_files) {
      throw Error(
          fmt::format("with {:?}, the source passes the limit of 16 MiB in {} files", path.native(), most_files));
    }
    const std::size_t index = files.size();
    std::string name = "user/" + std::to_string(index);
    std::error_code ignored;
    names_[fs::weakly_canonical(path, ignored)] = name;
    files.push_back({name, ""});

    const std::string text = plain(given, path);
    const std::string code = without_comments(text);
    std::string rewritten = "#line 1 \"" + printable(shown) + "\"\n";
    for (std::size_t first = 0, end = 0; first < text.size(); first = end) {
      end = text.find('\n', first) + 1;
      std::string_view rest = std::string_view(code).substr(first, end - first - 1);
      const std::size_t hash = first + rest.find('#');
      if (!take(rest, "#") || !take(rest, "include")) {
        rewritten.append(text, first, end - first);
        continue;
      }
      // A comment before or behind the directive stays, as it may span lines.
      const std::size_t last = code.find_last_not_of(" \t", end - 2) + 1;
      take(rest, "");
      rewritten.append(text, first, hash - first)
          .append(directive(rest, path.parent_path()))
          .append(text, last, end - last);
    }
    files[index].text = std::move(rewritten);
    return name;
  }

 private:
  std::string directive(std::string_view operand, const fs::path& folder) {
    const bool quoted = operand.starts_with('"');
    const std::size_t end = operand.find(quoted ? '"' : '>', 1);
    if (end == nowhere || (!quoted && !operand.starts_with('<')))
      return "#error an include must name its file outright";
    std::string name(operand.substr(1, end - 1));
    if (name == "cstdint" || name == "stdint.h") name = "rudajit/stdint.cuh";
    const auto ours = embedded_templates();
    if (name.starts_with("rudajit/") && std::ranges::find(ours, name, &TemplateFile::path) != ours.end()) {
      return "#include \"" + name + '"';
    }
    if (!quoted) return "#error kernels have no system or toolkit headers, and so no " + printable(name);

    std::error_code error;
    const fs::path path = fs::canonical(folder / name, error);
    if (error || !fs::is_regular_file(path, error))
      return "#error cannot find " + printable(name) + " beside this file";
    const auto known = names_.find(path);
    return "#include \"" + (known != names_.end() ? known->second : add(folder / name, name, read_file(path))) + '"';
  }

  std::map<fs::path, std::string> names_;
  std::size_t bytes_ = 0;
};

}  // namespace

UserSource UserSource::read(const fs::path& path, const std::optional<std::string>& text, std::string entry) {
  const auto fits = [](char c) { return is_word_character(c) || (c != 0 && std::strchr(":<>, ", c) != nullptr); };
  if (!std::ranges::all_of(entry, fits)) {
    throw ArgumentError(
        fmt::format("entry is {:?}; it must name a function, as in scale or ns::scale<comptime::F>", entry));
  }
  const std::string own = text ? *text : read_file(path);
  Reader reader;
  reader.add(fs::absolute(path), path.filename(), own);
  if (entry.empty()) entry = only_kernel(plain(own, path), path);
  return {fs::absolute(path), text, std::move(entry), std::move(reader.files)};
}

std::string UserSource::name() const { return printable(fs::path(path).filename()) + ':' + entry; }

}  // namespace rudajit
