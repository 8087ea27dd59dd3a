// The comptime parameters that many templates take.
#pragma once

#include <array>

#include "codegen/variant.hpp"
#include "runtime/format_layout.hpp"

namespace rudajit {

/// Its value is Format::index().
inline Parameter format_parameter() {
  return {.name = "format",
          .kind = Parameter::Kind::type,
          .default_value = Format::named("q4_k").index(),
          .choices = format_names(),
          .scope = "rudajit::formats",
          .folder = "common/formats"};
}

/// Its value is a DType or an Element, as an int.
inline Parameter dtype_parameter(std::string_view name, int default_value = 0) {
  static constexpr std::array<std::string_view, 3> names{"float32", "float16", "bfloat16"};
  return {.name = name,
          .kind = Parameter::Kind::type,
          .default_value = default_value,
          .choices = names,
          .scope = "rudajit::types"};
}

inline Parameter boolean_parameter(std::string_view name, bool default_value = false) {
  return {.name = name, .kind = Parameter::Kind::boolean, .default_value = default_value ? 1 : 0};
}

inline Parameter integer_parameter(std::string_view name, int default_value, int min, int max, int step = 1) {
  return {.name = name, .default_value = default_value, .min = min, .max = max, .step = step};
}

}  // namespace rudajit
