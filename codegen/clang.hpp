// The host compiler: source to ELF objects, for CPUs and for the simulator.
#pragma once

#include "codegen/compiler.hpp"

namespace rudajit {

std::vector<std::string> clang_options(const Target& target);

const Compiler& open_clang();

}  // namespace rudajit
