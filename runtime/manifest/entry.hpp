// What an operation reads of its table in a manifest.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"
#include "runtime/manifest/table.hpp"

namespace rudajit {

/// Any key may hold a list of values, which means each of them. An accessor gives one: its caller is run again until
/// it has seen every combination. A key that is left out takes each of `absent`, and is required if that is empty.
/// A mistake ends the reading, and is reported with its line.
class ManifestEntry {
 public:
  /// The chosen types and precisions narrow what a key that is left out stands for. Empty: all.
  ManifestEntry(const manifest::Values& values, int line, std::span<const DType> chosen_dtypes = {},
                std::span<const Precision> chosen_precisions = {})
      : values_(values), line_(line), chosen_dtypes_(chosen_dtypes), chosen_precisions_(chosen_precisions) {}

  [[nodiscard]] bool has(std::string_view key) const { return values_.contains(key); }

  std::int64_t integer(std::string_view key, std::int64_t min, std::int64_t max,
                       std::initializer_list<std::int64_t> absent = {});
  bool boolean(std::string_view key, std::initializer_list<bool> absent = {false, true});
  std::string text(std::string_view key, std::initializer_list<std::string_view> absent = {});
  /// Such as axes: `[0, -1]`, or several as `[[0], [0, -1]]`. Required.
  std::vector<std::int64_t> integers(std::string_view key);
  /// The same, with no negative size and a rank that a tensor can have.
  std::vector<std::int64_t> shape(std::string_view key = "shape");
  /// Left out: each of `accepted`.
  DType dtype(std::span<const DType> accepted, std::string_view key = "dtype");
  /// Of the key "precision". Left out: both.
  Precision precision();
  /// A number, a boolean or a text, as `rudajit emit` takes it. Required.
  std::string word(std::string_view key);

  /// Gives an Error of `read` the key's line: `entry.at("format", [&] { return Format::named(...); })`.
  template <class Read>
  auto at(std::string_view key, const Read& read) const {
    try {
      return read();
    } catch (const Error& error) {
      throw manifest::Mistake{line_of(key), error.what()};
    }
  }

  /// Reports "FILE:LINE: KEY: REASON".
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;

  /// Moves to the next combination, and returns whether there is one.
  bool advance();

 private:
  struct Choice {
    std::string key;
    std::size_t index;
    std::size_t count;
  };

  std::size_t choose(std::string_view key, std::size_t count);
  const manifest::Value* pick(std::string_view key, bool required, bool of_lists = false);
  [[nodiscard]] int line_of(std::string_view key) const;

  const manifest::Values& values_;
  int line_;
  std::span<const DType> chosen_dtypes_;
  std::span<const Precision> chosen_precisions_;
  std::vector<Choice> choices_;  ///< in the order in which they were first asked for
};

}  // namespace rudajit
