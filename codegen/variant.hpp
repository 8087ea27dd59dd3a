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

#include "codegen/target.hpp"

namespace rudajit {

/// Every value is a small integer, so no text of a user's can reach the source.
struct Parameter {
  enum class Kind : std::uint8_t {
    integer,  ///< `constexpr int`, from `min` to `max` in steps of `step`
    boolean,  ///< `constexpr bool`
    type,     ///< `using NAME = SCOPE::CHOICE`; the value is the position in `choices`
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

  /// The values that fit, in words.
  [[nodiscard]] std::string accepts() const;
  /// A value as users write it, and back. `parse` throws ArgumentError.
  [[nodiscard]] std::string text(int value) const;
  [[nodiscard]] int parse(std::string_view text) const;
};

/// Loaded kernels are found by its address, so it must live until the process ends.
struct KernelTemplate {
  std::string_view name;    ///< as the CLI takes it; the entry point is rudajit_NAME
  std::string_view header;  ///< below templates/
  std::string_view symbol;  ///< such as "rudajit::cuda::Dequantize"
  bool cuda = false;
  std::span<const Parameter> parameters;
  std::string_view summary;
  std::string_view source{};  ///< the text of `header`, for a template that is not built in
};

/// Plain data, so that a warm call can make and look up one without allocating.
struct Variant {
  static constexpr int max_parameters = 12;

  /// Throws ArgumentError, naming the parameter, what came and what fits.
  Variant(const KernelTemplate& kernel, const Target& target, std::initializer_list<int> values);
  Variant(const KernelTemplate& kernel, const Target& target, std::span<const int> values);

  [[nodiscard]] std::string entry_point() const;
  /// As `rudajit emit` takes it: "dequantize format=q4_k --target sm_90".
  [[nodiscard]] std::string describe() const;
  bool operator==(const Variant&) const = default;

  const KernelTemplate* kernel;
  Target target;
  std::array<int, max_parameters> values{};
};

}  // namespace rudajit
