// A kernel template, its typed comptime parameters, and one choice of values for them.
//
// A template is a struct in namespace rudajit::cuda or rudajit::host whose template parameters are the comptime ones,
// in order. It has `Arguments`, a plain struct, and:
//   CUDA  `threads` and `blocks_per_sm` for the launch bounds, and `static void run(const Arguments&)`
//   host  `static void run(const Arguments&, i64 task, void* scratch)`, called once for each task of a launch
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/target.hpp"

namespace rudajit {

struct UserKernel;

/// Every value is a small integer. A user's text reaches the source only as an expression.
struct Parameter {
  enum class Kind : std::uint8_t {
    integer,  ///< `constexpr int`, from `min` to `max` in steps of `step`
    boolean,  ///< `constexpr bool`
    type,     ///< `using NAME = SCOPE::CHOICE`; the value is the position in `choices`
    /// One of `choices`, as for `type`, or else a user's C++ expression in `variables`, whose value comes from parse().
    /// That becomes a struct in SCOPE, and a template calls it as `NAME::template of<Result>(VARIABLES...)`.
    expression,
  };

  std::string_view name;
  Kind kind = Kind::integer;
  int default_value = 0;
  int min = 0;
  int max = 0;
  int step = 1;
  std::span<const std::string_view> choices{};
  std::string_view scope{};   ///< such as "rudajit::formats"
  std::string_view folder{};  ///< where not empty, FOLDER/CHOICE.hpp defines the type
  std::span<const std::string_view> variables{};

  /// The values that fit, in words.
  [[nodiscard]] std::string accepts() const;
  /// A value as users write it, and back. `parse` throws ArgumentError, or CompileError for an expression. It
  /// allocates nothing for a text that it has taken before.
  [[nodiscard]] std::string text(int value) const;
  [[nodiscard]] int parse(std::string_view text) const;
  /// The value's number in codegen/expression.hpp; negative if it is no expression.
  [[nodiscard]] int expression_of(int value) const {
    return kind == Kind::expression ? value - static_cast<int>(choices.size()) : -1;
  }
};

/// Loaded kernels are found by its address, so it must live until the process ends.
struct KernelTemplate {
  std::string_view name;    ///< as the CLI takes it; the entry point is rudajit_NAME
  std::string_view header;  ///< below templates/
  std::string_view symbol;  ///< such as "rudajit::cuda::Dequantize"
  bool cuda = false;
  std::span<const Parameter> parameters;
  std::string_view summary;
  std::string_view source{};         ///< the text of `header`, for a template that is not built in
  const UserKernel* user = nullptr;  ///< a user's kernel has this in place of a header and parameters
};

/// Plain data, so that a warm call can make and look up one without allocating.
struct Variant {
  static constexpr int max_parameters = 12;

  /// Throws ArgumentError, naming the parameter, what came and what fits.
  Variant(const KernelTemplate& kernel, const Target& target, std::initializer_list<int> values);
  Variant(const KernelTemplate& kernel, const Target& target, std::span<const int> values);

  [[nodiscard]] std::string entry_point() const;
  /// Each parameter's name, and its value as users write it.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> settings() const;
  /// As `rudajit emit` takes it, quoted for a shell: "dequantize format=q4_k --target sm_90".
  [[nodiscard]] std::string describe() const;
  bool operator==(const Variant&) const = default;

  const KernelTemplate* kernel;
  Target target;
  std::array<int, max_parameters> values{};
};

/// In quotes, if a shell needs them.
std::string shell_word(std::string_view text);

}  // namespace rudajit
