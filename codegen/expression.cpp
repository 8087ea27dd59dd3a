#include "codegen/expression.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <charconv>
#include <memory>
#include <optional>
#include <vector>

#include "rudajit/error.hpp"

namespace rudajit {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

/// "op, column 5: REASON", and below it that line of the text with a caret.
std::string point_at(std::string_view name, std::string_view text, std::size_t offset, std::string_view reason) {
  const std::string_view before = text.substr(0, offset);
  const std::size_t start = before.rfind('\n') + 1;
  const std::size_t column = before.size() - start;
  std::string line(text.substr(start, text.find('\n', start) - start));
  std::ranges::replace_if(line, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  std::string place(name);
  if (text.find('\n') != nowhere) place += ", line " + std::to_string(std::ranges::count(before, '\n') + 1);
  return place + ", column " + std::to_string(column + 1) + ": " + std::string(reason) + "\n  " + line + "\n  " +
         std::string(column, ' ') + '^';
}

/// Reads as much of C++'s tokens as decides where an expression ends.
class Reader {
 public:
  Reader(std::string_view name, std::string_view text) : name_(name), text_(text), code_(text) {}

  std::string code() && {
    while (at_ < text_.size()) read_token();
    if (!open_.empty()) refuse(open_.back(), "this bracket is never closed");
    code_.erase(code_.find_last_not_of(' ') + 1);
    if (code_.empty()) refuse(0, "the expression is empty");
    return std::move(code_);
  }

 private:
  static constexpr std::string_view opening = "([{";
  static constexpr std::string_view closing = ")]}";

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

  [[noreturn]] void refuse(std::size_t offset, std::string_view reason) const {
    throw CompileError(point_at(name_, text_, offset, reason));
  }

  [[nodiscard]] bool sees(std::string_view token) const { return text_.substr(at_).starts_with(token); }

  void blank_until(std::size_t end) {
    for (; at_ < std::min(end, text_.size()); ++at_) code_[at_] = ' ';
  }

  void read_token() {
    const char c = text_[at_];
    if (std::isspace(static_cast<unsigned char>(c)) != 0) {
      blank_until(at_ + 1);
    } else if (sees("//")) {
      blank_until(text_.find_first_of("\r\n", at_));
    } else if (sees("/*")) {
      const std::size_t end = text_.find("*/", at_ + 2);
      if (end == nowhere) refuse(at_, "this comment is never closed");
      blank_until(end + 2);
    } else if (is_in_word(c)) {
      read_word();
    } else if (c == '\'') {
      read_character();
    } else {
      check_punctuation(c);
      ++at_;
    }
  }

  /// In a number, a quote separates digits.
  void read_word() {
    const bool number = is_digit(text_[at_]);
    const auto goes_on = [&] {
      return is_in_word(text_[at_]) || (number && sees("'") && at_ + 1 < text_.size() && is_in_word(text_[at_ + 1]));
    };
    while (at_ < text_.size() && goes_on()) ++at_;
  }

  void read_character() {
    const std::size_t start = at_++;
    for (bool escaped = false; at_ < text_.size() && std::iscntrl(static_cast<unsigned char>(text_[at_])) == 0;) {
      const char c = text_[at_++];
      if (c == '\'' && !escaped) return;
      escaped = c == '\\' && !escaped;
    }
    refuse(start, "this quote is never closed");
  }

  void check_punctuation(char c) {
    const bool digraph = sees("<%") || sees("%>") || sees("%:") || sees(":>") || (sees("<:") && !sees("<::"));
    if (digraph || c == '#' || c == '\\' || c == '"' || std::iscntrl(static_cast<unsigned char>(c)) != 0) {
      refuse(at_, "this has no place in an expression");
    }
    if (c == ';' && open_.empty()) refuse(at_, "this must be one expression, with no semicolon");
    if (c == ',' && open_.empty()) refuse(at_, "this comma would throw away what stands before it");
    if (opening.find(c) != nowhere) open_.push_back(at_);
    if (const std::size_t kind = closing.find(c); kind != nowhere) {
      if (open_.empty() || text_[open_.back()] != opening[kind]) refuse(at_, "this bracket closes nothing");
      open_.pop_back();
    }
  }

  std::string_view name_;
  std::string_view text_;
  std::string code_;
  std::size_t at_ = 0;
  std::vector<std::size_t> open_;
};

struct Expression {
  std::string text;
  std::string code;
  int number;
  const Expression* next;
};

// Lists that only grow at their heads, and no mutex, which a fork could leave locked.
std::array<std::atomic<const Expression*>, 256> buckets{};
std::atomic<int> numbers_given{0};

const Expression* find(const Expression* expression, std::string_view text) {
  while (expression != nullptr && expression->text != text) expression = expression->next;
  return expression;
}

const Expression& numbered(int number) {
  for (const std::atomic<const Expression*>& head : buckets) {
    for (const Expression* expression = head; expression != nullptr; expression = expression->next) {
      if (expression->number == number) return *expression;
    }
  }
  throw ArgumentError("no expression has the number " + std::to_string(number));
}

std::string_view line_at(std::string_view log, std::size_t at) { return log.substr(at, log.find('\n', at) - at); }

/// The offset in the expression of the log's first message on it. Clang writes "op:1:5: error". NVRTC writes
/// "op(1): error", and then the line and a caret, both indented by two; in a function that the expression calls, it
/// gives no column.
std::optional<std::size_t> blamed_offset(std::string_view log, const std::string& name) {
  constexpr std::size_t nvrtc_indent = 2;
  for (std::size_t at = 0; at < log.size(); at += line_at(log, at).size() + 1) {
    const std::string_view line = line_at(log, at);
    if (line.find(": warning") != nowhere) continue;
    if (const std::string start = name + ":1:"; line.starts_with(start)) {
      std::size_t column = 1;
      std::from_chars(line.data() + start.size(), line.data() + line.size(), column);
      return column - 1;
    }
    if (const std::size_t caret = log.find(" ^\n", at); line.starts_with(name + "(1): ") && caret != nowhere) {
      return caret - log.rfind('\n', caret) - nvrtc_indent;
    }
    if (line.ends_with(" at line 1 of " + name)) return 0;
  }
  return std::nullopt;
}

}  // namespace

int expression_number(std::string_view name, std::string_view text) {
  if (text.size() > max_expression_bytes) {
    throw ArgumentError(std::string(name) + " has " + std::to_string(text.size()) + " bytes; an expression has up to " +
                        std::to_string(max_expression_bytes));
  }
  std::atomic<const Expression*>& head = buckets[std::hash<std::string_view>{}(text) % buckets.size()];
  const Expression* first = head;
  if (const Expression* known = find(first, text)) return known->number;

  auto fresh = std::make_unique<Expression>(Expression{
      .text = std::string(text), .code = Reader(name, text).code(), .number = numbers_given++, .next = first});
  while (!head.compare_exchange_weak(fresh->next, fresh.get())) {
    if (const Expression* known = find(fresh->next, text)) return known->number;
  }
  return fresh.release()->number;
}

bool is_expression_number(int number) { return number >= 0 && number < numbers_given.load(std::memory_order_relaxed); }

std::string_view expression_code(int number) { return numbered(number).code; }

void throw_compile_error(const Variant& variant, const std::string& log) {
  const std::string whole = "cannot compile " + variant.describe() + ":\n" + log;
  constexpr std::string_view mark = "error: ";
  const std::size_t first_error = log.find(mark);
  for (std::size_t i = 0; const Parameter& parameter : variant.kernel->parameters) {
    const int number = parameter.expression_of(variant.values[i++]);
    if (number < 0 || first_error == nowhere) continue;
    if (const auto offset = blamed_offset(log, std::string(parameter.name))) {
      const std::string_view reason = line_at(log, first_error + mark.size());
      throw CompileError(point_at(parameter.name, numbered(number).text, *offset, reason) + '\n' + whole);
    }
  }
  throw CompileError(whole);
}

}  // namespace rudajit
