#include "codegen/ptxas_log.hpp"

#include <algorithm>
#include <charconv>

namespace rudajit {
namespace {

/// The 16 of "... 16 bytes stack frame", given " bytes stack frame"; 0 if the line lacks the unit.
int number_before(std::string_view line, std::string_view unit) {
  const std::size_t end = line.find(unit);
  if (end == std::string_view::npos) return 0;
  const std::string_view digits = line.substr(0, end).substr(line.rfind(' ', end - 1) + 1);
  int number = 0;
  std::from_chars(digits.begin(), digits.end(), number);
  return number;
}

/// The assembler files numbered remarks such as "(C7510) Potential Performance Loss" under "info" too.
bool is_routine(std::string_view line) {
  const auto has = [&](std::string_view text) { return line.find(text) != std::string_view::npos; };
  return line.empty() || has(" bytes stack frame") || (line.starts_with("ptxas info") && !has("(C"));
}

}  // namespace

void read_ptxas_log(std::string_view log, Compiled& compiled) {
  while (!log.empty()) {
    const std::string_view line = log.substr(0, log.find('\n'));
    log.remove_prefix(std::min(log.size(), line.size() + 1));
    if (is_routine(line)) {
      compiled.registers = std::max(compiled.registers, number_before(line, " registers"));
      compiled.spill_bytes = std::max(compiled.spill_bytes, number_before(line, " bytes stack frame"));
    } else {
      compiled.warnings.append(line).append("\n");
    }
  }
}

}  // namespace rudajit
