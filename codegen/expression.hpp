// Users' C++ expressions. A variant holds one as a number, so that it stays plain data.
#pragma once

#include <string>
#include <string_view>

#include "codegen/variant.hpp"

namespace rudajit {

inline constexpr std::size_t max_expression_bytes = 4096;

/// The number that stands for this text in this process, from 0 up. Once a text is known, this takes no lock and no
/// allocation. Throws CompileError, which calls the text `name`, if it could reach into the code around it.
int expression_number(std::string_view name, std::string_view text);

/// Whether expression_number() has given out that number.
bool is_expression_number(int number);

/// The text with spaces for its comments and line ends: one line, with every other byte in its place.
std::string_view expression_code(int number);

/// Throws CompileError for a compiler's log. If that blames an expression, the error starts by pointing at the place.
[[noreturn]] void throw_compile_error(const Variant& variant, const std::string& log);

}  // namespace rudajit
