// From a variant to all the text that its compiler reads.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/templates.hpp"
#include "codegen/variant.hpp"

namespace rudajit {

struct Source {
  static constexpr std::string_view main_path = "variant.cpp";

  std::string main;  ///< the parameters as constants, the includes and the entry point
  /// What `main` includes, directly or not. The compiler is given no other file, so the key cannot miss one.
  std::vector<TemplateFile> includes;
};

Source generate_source(const Variant& variant, std::span<const TemplateFile> templates = embedded_templates());

}  // namespace rudajit
