#include "runtime/manifest/entry.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/activations.hpp"

namespace rudajit {
namespace {

using manifest::Mistake;
using manifest::Value;

std::string shown(const Value& value) {
  if (const auto* truth = std::get_if<bool>(&value.data)) return *truth ? "true" : "false";
  if (const auto* number = std::get_if<std::int64_t>(&value.data)) return std::to_string(*number);
  if (const auto* text = std::get_if<std::string>(&value.data)) return fmt::format("{:?}", *text);
  return "a list";
}

[[noreturn]] void does_not_fit(std::string_view key, const Value& value, std::string_view fits) {
  throw Mistake{value.line, fmt::format("{}: got {}, but it takes {}", key, shown(value), fits)};
}

template <class T>
const T& as(std::string_view key, const Value& value, std::string_view fits) {
  if (!std::holds_alternative<T>(value.data)) does_not_fit(key, value, fits);
  return std::get<T>(value.data);
}

bool is_list(const Value& value) { return std::holds_alternative<Value::List>(value.data); }

/// Those of `all` that are chosen, or all of them if none is.
template <class T>
std::vector<T> narrowed(std::span<const T> all, std::span<const T> chosen) {
  std::vector<T> both;
  std::ranges::copy_if(all, std::back_inserter(both), [&](T item) { return std::ranges::count(chosen, item) != 0; });
  return both.empty() ? std::vector<T>(all.begin(), all.end()) : both;
}

}  // namespace

std::int64_t ManifestEntry::integer(std::string_view key, std::int64_t min, std::int64_t max,
                                    std::initializer_list<std::int64_t> absent) {
  const Value* value = pick(key, absent.size() == 0);
  if (value == nullptr) return absent.begin()[choose(key, absent.size())];
  const auto* number = std::get_if<std::int64_t>(&value->data);
  if (number == nullptr || *number < min || *number > max) {
    does_not_fit(key, *value, fmt::format("a whole number from {} to {}", min, max));
  }
  return *number;
}

bool ManifestEntry::boolean(std::string_view key, std::initializer_list<bool> absent) {
  const Value* value = pick(key, absent.size() == 0);
  return value == nullptr ? absent.begin()[choose(key, absent.size())] : as<bool>(key, *value, "true or false");
}

std::string ManifestEntry::text(std::string_view key, std::initializer_list<std::string_view> absent) {
  const Value* value = pick(key, absent.size() == 0);
  if (value == nullptr) return std::string(absent.begin()[choose(key, absent.size())]);
  return as<std::string>(key, *value, "a text in quotes");
}

std::vector<std::int64_t> ManifestEntry::integers(std::string_view key) {
  constexpr std::string_view fits = "whole numbers in brackets, such as [2, 3]";
  std::vector<std::int64_t> numbers;
  for (const Value& item : as<Value::List>(key, *pick(key, true, true), fits)) {
    numbers.push_back(as<std::int64_t>(key, item, fits));
  }
  return numbers;
}

std::vector<std::int64_t> ManifestEntry::shape(std::string_view key) {
  // Any product of some of the sizes then fits an integer, also in bytes.
  constexpr std::int64_t most_values = std::int64_t{1} << 56;
  std::vector<std::int64_t> sizes = integers(key);
  if (sizes.size() > TensorView::max_rank) {
    refuse(key, fmt::format("got {} axes, but it takes at most {}", sizes.size(), TensorView::max_rank));
  }
  std::int64_t values = 1;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > most_values / values) {
      refuse(key, fmt::format("got [{}], but it takes sizes from 0, of at most 2^56 values", fmt::join(sizes, ", ")));
    }
    values *= std::max<std::int64_t>(size, 1);
  }
  return sizes;
}

DType ManifestEntry::dtype(std::span<const DType> accepted, std::string_view key) {
  const Value* value = pick(key, false);
  if (value == nullptr) {
    const std::vector<DType> types = narrowed(accepted, chosen_dtypes_);
    return types[choose(key, types.size())];
  }
  try {
    const DType type = dtype_named(as<std::string>(key, *value, "a type's name in quotes"));
    if (std::ranges::count(accepted, type) != 0) return type;
  } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): the shorter list below says more
  }
  std::vector<std::string_view> names;
  for (const DType type : accepted) names.push_back(name_of(type));
  does_not_fit(key, *value, fmt::format("{}", fmt::join(names, ", ")));
}

Precision ManifestEntry::precision() {
  constexpr std::string_view key = "precision";
  if (has(key)) return at(key, [&] { return precision_named(text(key)); });
  const auto precisions = narrowed<Precision>(all_precisions, chosen_precisions_);
  return precisions[choose(key, precisions.size())];
}

std::string ManifestEntry::word(std::string_view key) {
  const Value& value = *pick(key, true);
  if (is_list(value)) does_not_fit(key, value, "a value, or one list of values");
  const auto* text = std::get_if<std::string>(&value.data);
  return text == nullptr ? shown(value) : *text;
}

void ManifestEntry::refuse(std::string_view key, std::string_view reason) const {
  throw Mistake{line_of(key), fmt::format("{}: {}", key, reason)};
}

// An odometer. Which keys are asked for may depend on earlier choices, so those after the one that moves are forgotten.
bool ManifestEntry::advance() {
  while (!choices_.empty() && ++choices_.back().index == choices_.back().count) choices_.pop_back();
  return !choices_.empty();
}

std::size_t ManifestEntry::choose(std::string_view key, std::size_t count) {
  const auto made = std::ranges::find(choices_, key, &Choice::key);
  return made != choices_.end() ? made->index : choices_.emplace_back(Choice{std::string(key), 0, count}).index;
}

const Value* ManifestEntry::pick(std::string_view key, bool required, bool of_lists) {
  const auto found = values_.find(key);
  if (found == values_.end()) {
    if (required) refuse(key, "it is missing");
    return nullptr;
  }
  const Value& value = found->second;
  const auto* list = std::get_if<Value::List>(&value.data);
  if (list == nullptr || (of_lists && (list->empty() || !is_list(list->front())))) return &value;
  if (list->empty()) refuse(key, "the list is empty");
  return &(*list)[choose(key, list->size())];
}

int ManifestEntry::line_of(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return line_;
  const auto made = std::ranges::find(choices_, key, &Choice::key);
  if (made == choices_.end()) return found->second.line;
  return std::get<Value::List>(found->second.data)[made->index].line;
}

}  // namespace rudajit
