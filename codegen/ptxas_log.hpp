// Reads what NVRTC prints when its assembler is verbose.
#pragma once

#include <string_view>

#include "codegen/compiler.hpp"

namespace rudajit {

/// Sets the registers and spill bytes. Every line that is not a routine figure goes to the warnings.
void read_ptxas_log(std::string_view log, Compiled& compiled);

}  // namespace rudajit
