// NVIDIA's run-time compiler: CUDA source to cubins, with or without a GPU.
#pragma once

#include "codegen/compiler.hpp"

namespace rudajit {

std::vector<std::string> nvrtc_options(const Target& target);

/// The library that RUDAJIT_NVRTC names, or else the newest one to be found up to that major version.
const Compiler& open_nvrtc(int max_cuda);

}  // namespace rudajit
