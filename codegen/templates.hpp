// The files of templates/, as the build embedded them.
#pragma once

#include <span>
#include <string_view>

namespace rudajit {

struct TemplateFile {
  std::string_view path;  ///< below templates/
  std::string_view text;
  std::string_view digest;  ///< stands for the text in a key
};

std::span<const TemplateFile> embedded_templates();

}  // namespace rudajit
