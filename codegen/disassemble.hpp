// A cubin's machine code as text.
#pragma once

#include <string>
#include <string_view>

namespace rudajit {

/// Runs NVIDIA's nvdisasm, the only reader of that code. Throws Error if it is not on the PATH.
std::string disassemble_cubin(std::string_view cubin);

}  // namespace rudajit
