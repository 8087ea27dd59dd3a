#include "codegen/source.hpp"

#include <algorithm>

#include "codegen/user_source.hpp"

namespace rudajit {
namespace {

constexpr std::string_view include_opening = "#include \"";
constexpr std::string_view simulator_folder = "sim/";

std::string include(std::string_view path) { return std::string(include_opening).append(path) + "\"\n"; }

std::string preamble(const Target& target) {
  if (!target.is_cuda()) return "";
  std::string text = "#define RJ_SM " + std::to_string(target.sm) + "\n";
  text += target.arch_specific ? "#define RJ_SM_SPECIFIC 1\n" : "#define RJ_SM_SPECIFIC 0\n";
  if (target.simulated) text += "#define RJ_SIM 1\n" + include("sim/language.hpp");
  return text;
}

std::string definition(const Parameter& parameter, int value) {
  const std::string name(parameter.name);
  if (parameter.kind == Parameter::Kind::type || parameter.kind == Parameter::Kind::expression) {
    const std::string type = parameter.expression_of(value) >= 0 ? "given_" + name : parameter.text(value);
    return "using " + name + " = " + std::string(parameter.scope) + "::" + type + ";\n";
  }
  const char* type = parameter.kind == Parameter::Kind::boolean ? "constexpr bool " : "constexpr int ";
  return type + name + " = " + parameter.text(value) + ";\n";
}

/// The expression has a line and a file name to itself, so that a compiler's message gives its name and its column.
void append_expression(std::string& text, const Parameter& parameter, int value) {
  const std::string name(parameter.name);
  std::string variables;
  for (const std::string_view variable : parameter.variables) {
    variables.append(variables.empty() ? "" : ", ").append("[[maybe_unused]] const auto& ").append(variable);
  }
  text += "\nnamespace " + std::string(parameter.scope) + " {\nstruct given_" + name +
          " {\n  template <class Result>\n  static RJ_FN Result of(" + variables + ") {\n    return\n#line 1 \"" +
          name + "\"\n" + parameter.text(value) + ";\n";
  const auto next_line = std::ranges::count(text, '\n') + 2;
  text += "#line " + std::to_string(next_line) + " \"" + std::string(Source::main_path) + "\"\n  }\n};\n}\n";
}

std::string entry_point(const Variant& variant) {
  const std::string name = variant.entry_point();
  if (!variant.target.is_cuda()) {
    return "extern \"C\" void " + name +
           "(const Kernel::Arguments* arguments, long long task, void* scratch) {\n"
           "  Kernel::run(*arguments, task, scratch);\n}\n";
  }
  return "extern \"C\" __global__ __launch_bounds__(Kernel::threads, Kernel::blocks_per_sm)\nvoid " + name +
         "(const __grid_constant__ Kernel::Arguments arguments) {\n  Kernel::run(arguments);\n}\n" +
         (variant.target.simulated ? "RJ_SIM_EXPORT(" + name + ", Kernel)\n" : "");
}

std::string main_file(const Variant& variant) {
  const KernelTemplate& kernel = *variant.kernel;
  std::string includes = include(kernel.header);
  std::string definitions;
  std::string arguments;
  for (std::size_t i = 0; const Parameter& parameter : kernel.parameters) {
    const int value = variant.values[i++];
    if (parameter.expression_of(value) >= 0) {
      includes += include("common/expression.hpp");
    } else if (!parameter.folder.empty()) {
      includes += include(std::string(parameter.folder) + '/' + parameter.text(value) + ".hpp");
    }
    definitions += definition(parameter, value);
    arguments.append(arguments.empty() ? "<comptime::" : ", comptime::").append(parameter.name);
  }
  if (!arguments.empty()) arguments += '>';
  std::string text = "// " + variant.describe() + '\n' + preamble(variant.target) + includes;
  for (std::size_t i = 0; const Parameter& parameter : kernel.parameters) {
    if (const int value = variant.values[i++]; parameter.expression_of(value) >= 0) {
      append_expression(text, parameter, value);
    }
  }
  return text + "\nnamespace comptime {\n" + definitions + "}\n\nusing Kernel = " + std::string(kernel.symbol) +
         arguments + ";\n\n" + entry_point(variant);
}

/// The entry stands under a file name of its own, so that a mistake in it is blamed on it.
std::string user_main_file(const Variant& variant) {
  const UserKernel& user = *variant.kernel->user;
  std::string includes = include("cuda/user_entry.cuh");
  std::string definitions;
  for (const auto& [name, value] : user.values) {
    for (const std::string& header : value.headers) includes += include(header);
    definitions += value.definition;
  }
  std::string text =
      "// " + variant.describe() + "\n#define RJ_ANY_BLOCK_SHAPE 1\n" + preamble(variant.target) + includes +
      "\nnamespace comptime {\n" + definitions + "}\n\n" + include(user.source->files[0].path) +
      "\n#line 1 \"entry\"\nusing rudajit_pointer = decltype(rudajit::user::kernel_among(&" + user.source->entry +
      "));\nusing rudajit_entry = rudajit::user::Entry<rudajit_pointer>;\n"
      "extern \"C\" {\n__device__ rudajit::Signature rudajit_signature = rudajit_entry::signature();\n}\n";
  if (variant.target.simulated) text += "RJ_SIM_EXPORT_USER(rudajit_entry, " + user.source->entry_address() + ")\n";
  return text;
}

/// Follows includes whatever #if they stand under, except into the simulator's files for a real target. An unknown
/// path is left for the compiler to report.
void collect_includes(std::string_view text, const Variant& variant, std::span<const TemplateFile> templates,
                      std::vector<TemplateFile>& found) {
  for (std::size_t at = text.find(include_opening); at != std::string_view::npos; at = text.find(include_opening, at)) {
    at += include_opening.size();
    const std::string_view path = text.substr(at, text.find('"', at) - at);
    if (path.starts_with(simulator_folder) && !variant.target.simulated) continue;
    if (std::ranges::find(found, path, &TemplateFile::path) != found.end()) continue;

    const KernelTemplate& kernel = *variant.kernel;
    if (path == kernel.header && !kernel.source.empty()) {
      found.push_back({.path = kernel.header, .text = kernel.source, .digest = kernel.source});
    } else if (const auto file = std::ranges::find(templates, path, &TemplateFile::path); file != templates.end()) {
      found.push_back(*file);
    } else {
      continue;
    }
    collect_includes(found.back().text, variant, templates, found);
  }
}

}  // namespace

std::string UserSource::entry_address() const { return "static_cast<rudajit_pointer>(&" + entry + ')'; }

Source generate_source(const Variant& variant, std::span<const TemplateFile> templates) {
  const UserKernel* user = variant.kernel->user;
  Source source{.main = user != nullptr ? user_main_file(variant) : main_file(variant), .includes = {}};
  collect_includes(source.main, variant, templates, source.includes);
  if (user == nullptr) return source;
  for (const UserSource::File& file : user->source->files) {
    source.includes.push_back({.path = file.path, .text = file.text, .digest = file.text});
    collect_includes(file.text, variant, templates, source.includes);
  }
  return source;
}

}  // namespace rudajit
