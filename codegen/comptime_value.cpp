// ComptimeValue: from a user's text to C++. Only what parses as a number or a known name gets through.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include "codegen/user_source.hpp"
#include "rudajit/error.hpp"

namespace rudajit {
namespace {

constexpr std::size_t most_items = 65536;
constexpr std::string_view a_type = "a type";

struct Item {
  std::string text;
  std::string_view type;  ///< C++'s, or a_type
  std::string code;
  std::string header{};
};

template <class Number, class... Options>
std::optional<Number> number_in(std::string_view text, Options... options) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, options...);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::optional<Item> integer_item(std::string_view text) {
  if (const auto number = number_in<std::int64_t>(text)) {
    const std::string digits = std::to_string(*number);
    const bool small = *number == static_cast<std::int32_t>(*number);
    // The least one's magnitude is no long long.
    return Item{digits, small ? "int" : "long long", *number == INT64_MIN ? "-9223372036854775807LL - 1" : digits};
  }
  const auto large = number_in<std::uint64_t>(text);
  if (!large) return std::nullopt;
  return Item{std::to_string(*large), "unsigned long long", std::to_string(*large) + "ULL"};
}

/// A NaN is written with all its bits: nan(7fc00000)f.
template <class Real, class Bits>
std::optional<Item> real_item(std::string_view text, std::string_view type, std::string_view suffix) {
  if (!text.ends_with(suffix)) return std::nullopt;
  text.remove_suffix(suffix.size());
  std::optional<Real> value = number_in<Real>(text);
  if (text.starts_with("nan(") && value) {
    const auto bits = number_in<Bits>(text.substr(4, text.size() - 5), 16);
    if (!bits || !std::isnan(std::bit_cast<Real>(*bits))) return std::nullopt;
    value = std::bit_cast<Real>(*bits);
  }
  if (!value) return std::nullopt;
  const auto bits = std::bit_cast<Bits>(*value);
  std::string shown = std::isnan(*value) ? fmt::format("nan({:x})", bits) : fmt::format("{}", *value);
  if (shown.find_first_of(".en") == std::string::npos) shown += ".0";
  // NVRTC 12.0 has no bit cast, so only a value that has no literal takes one.
  const std::string code =
      std::isfinite(*value) ? fmt::format("{:a}{}", *value, suffix)
                            : fmt::format("__builtin_bit_cast({}, {:#x}{})", type, bits, suffix.empty() ? "ULL" : "U");
  return Item{shown.append(suffix), type, code};
}

std::optional<Item> named_item(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 13> types{{{"float32", "float"},
                                                                                 {"float16", "rudajit::float16"},
                                                                                 {"bfloat16", "rudajit::bfloat16"},
                                                                                 {"float64", "double"},
                                                                                 {"bool", "bool"},
                                                                                 {"int8", "rudajit::i8"},
                                                                                 {"int16", "short"},
                                                                                 {"int32", "int"},
                                                                                 {"int64", "long long"},
                                                                                 {"uint8", "rudajit::u8"},
                                                                                 {"uint16", "rudajit::u16"},
                                                                                 {"uint32", "rudajit::u32"},
                                                                                 {"uint64", "rudajit::u64"}}};
  const std::string name(text);
  if (name == "true" || name == "false") return Item{name, "bool", name};
  for (const auto& [known, code] : types) {
    if (name == known) return Item{name, a_type, std::string(code)};
  }
  const std::string header = "common/formats/" + name + ".hpp";
  const auto files = embedded_templates();
  if (std::ranges::find(files, header, &TemplateFile::path) == files.end()) return std::nullopt;
  return Item{name, a_type, "rudajit::formats::" + name, header};
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

Item item_of(const std::string& name, std::string_view text) {
  text = trimmed(text);
  std::optional<Item> item = integer_item(text);
  const bool all_digits = text.find_first_not_of("-0123456789") == std::string_view::npos;
  if (!item && !all_digits) item = real_item<double, std::uint64_t>(text, "double", "");
  if (!item) item = real_item<float, std::uint32_t>(text, "float", "f");
  if (!item) item = named_item(text);
  if (item) return *item;
  throw ArgumentError(fmt::format(
      "comptime value {} is {:?}; it must be an integer of up to 64 bits, true, false, a double such as 0.5, "
      "a float such as 0.5f, a real type such as float16, a format such as q4_k, or a list of one kind of these",
      name, text.substr(0, 100)));
}

ComptimeValue list_of(const std::string& name, std::string_view text) {
  if (std::cmp_greater_equal(std::ranges::count(text, ','), most_items)) {
    throw ArgumentError(fmt::format("comptime value {} has more than {} items, which is the limit", name, most_items));
  }
  ComptimeValue value;
  std::string codes;
  std::string_view type;
  for (std::size_t first = 0, end = 0; first <= text.size(); first = end + 1) {
    end = std::min(text.find(',', first), text.size());
    const Item item = item_of(name, text.substr(first, end - first));
    // Integers widen, in the order of their names' lengths.
    const auto is_integer = [](std::string_view each) { return each == "int" || each.ends_with("long"); };
    if (first != 0 && item.type != type && !(is_integer(type) && is_integer(item.type))) {
      throw ArgumentError(fmt::format("comptime value {} mixes {} with {}", name, type, item.type));
    }
    if (item.type.size() > type.size()) type = item.type;
    value.text += (first == 0 ? "[" : ",") + item.text;
    codes += (first == 0 ? "" : ", ") + item.code;
    if (!item.header.empty()) value.headers.push_back(item.header);
  }
  value.text += ']';
  value.definition = type == a_type ? fmt::format("using {} = rudajit::TypeList<{}>;\n", name, codes)
                                    : fmt::format("RJ_TABLE {} {}[] = {{{}}};\n", type, name, codes);
  return value;
}

}  // namespace

ComptimeValue ComptimeValue::parse(const std::string& name, std::string_view text) {
  constexpr std::string_view characters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  if (name.empty() || name.find_first_not_of(characters) != std::string::npos || characters.find(name[0]) < 10) {
    throw ArgumentError(fmt::format("a comptime value is named {:?}; a name must be a C++ identifier", name));
  }
  text = trimmed(text);
  if (text.starts_with('[') && text.ends_with(']')) return list_of(name, text.substr(1, text.size() - 2));
  const Item item = item_of(name, text);
  ComptimeValue value{.text = item.text,
                      .definition = item.type == a_type
                                        ? fmt::format("using {} = {};\n", name, item.code)
                                        : fmt::format("constexpr {} {} = {};\n", item.type, name, item.code),
                      .headers = {}};
  if (!item.header.empty()) value.headers.push_back(item.header);
  return value;
}

}  // namespace rudajit
