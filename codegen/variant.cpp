#include "codegen/variant.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "codegen/expression.hpp"
#include "codegen/user_source.hpp"
#include "rudajit/error.hpp"

namespace rudajit {
namespace {

constexpr std::array<std::string_view, 2> truth_values{"false", "true"};

/// Empty for an integer.
std::span<const std::string_view> names_of_values(const Parameter& parameter) {
  return parameter.kind == Parameter::Kind::boolean ? truth_values : parameter.choices;
}

bool fits(const Parameter& parameter, int value) {
  if (value >= 0 && parameter.expression_of(value) >= 0) return is_expression_number(parameter.expression_of(value));
  if (parameter.kind != Parameter::Kind::integer) {
    return value >= 0 && std::cmp_less(value, names_of_values(parameter).size());
  }
  return value >= parameter.min && value <= parameter.max &&
         (std::int64_t{value} - parameter.min) % parameter.step == 0;
}

[[noreturn]] void refuse(const Parameter& parameter, const std::string& given) {
  throw ArgumentError("parameter " + std::string(parameter.name) + ": got " + given + ", but it takes " +
                      parameter.accepts());
}

std::string list_of(std::span<const std::string_view> names) {
  std::string list;
  for (const std::string_view name : names) list.append(list.empty() ? "" : ", ").append(name);
  return list;
}

}  // namespace

std::string shell_word(std::string_view text) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_=.:/-";
  if (text.find_first_not_of(plain) == std::string_view::npos) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + '\'';
}

std::string Parameter::accepts() const {
  if (kind == Kind::integer) {
    return std::to_string(min) + " to " + std::to_string(max) +
           (step == 1 ? "" : " in steps of " + std::to_string(step));
  }
  std::string names = list_of(names_of_values(*this));
  if (kind != Kind::expression) return names;
  return names + (names.empty() ? "" : ", or ") + "a C++ expression in " + list_of(variables);
}

std::string Parameter::text(int value) const {
  if (expression_of(value) >= 0) return std::string(expression_code(expression_of(value)));
  return kind == Kind::integer ? std::to_string(value) : std::string(names_of_values(*this)[value]);
}

int Parameter::parse(std::string_view text) const {
  const auto names = names_of_values(*this);
  int value = static_cast<int>(std::ranges::find(names, text) - names.begin());
  if (expression_of(value) >= 0) return value + expression_number(name, text);
  bool whole = true;
  if (kind == Kind::integer) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    whole = error == std::errc{} && end == text.end();
  }
  if (!whole || !fits(*this, value)) refuse(*this, '"' + std::string(text) + '"');
  return value;
}

Variant::Variant(const KernelTemplate& kernel, const Target& target, std::initializer_list<int> values)
    : Variant(kernel, target, std::span(values.begin(), values.size())) {}

Variant::Variant(const KernelTemplate& kernel, const Target& target, std::span<const int> values)
    : kernel(&kernel), target(target) {
  if (kernel.cuda != target.is_cuda()) {
    throw ArgumentError("target: got " + target.name() + ", but " + std::string(kernel.name) + " is a kernel for " +
                        (kernel.cuda ? "sm targets" : "CPUs"));
  }
  if (values.size() != kernel.parameters.size() || values.size() > max_parameters) {
    throw ArgumentError("got " + std::to_string(values.size()) + " values, but " + std::string(kernel.name) + " has " +
                        std::to_string(kernel.parameters.size()) + " parameters, of at most " +
                        std::to_string(max_parameters));
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!fits(kernel.parameters[i], values[i])) refuse(kernel.parameters[i], std::to_string(values[i]));
    this->values[i] = values[i];
  }
}

std::string Variant::entry_point() const { return "rudajit_" + std::string(kernel->name); }

std::vector<std::pair<std::string, std::string>> Variant::settings() const {
  std::vector<std::pair<std::string, std::string>> all;
  for (const Parameter& parameter : kernel->parameters)
    all.emplace_back(parameter.name, parameter.text(values[all.size()]));
  if (kernel->user == nullptr) return all;
  for (const auto& [name, value] : kernel->user->values) all.emplace_back(name, value.text);
  return all;
}

std::string Variant::describe() const {
  std::string text = shell_word(kernel->name);
  for (const auto& [name, value] : settings()) text += ' ' + name + '=' + shell_word(value);
  return text + " --target " + target.name();
}

}  // namespace rudajit
