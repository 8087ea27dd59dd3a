#include "codegen/compiler.hpp"

#include "codegen/clang.hpp"
#include "codegen/nvrtc.hpp"

namespace rudajit {

std::vector<std::string> compiler_options(const Target& target) {
  return needs_nvrtc(target) ? nvrtc_options(target) : clang_options(target);
}

const Compiler& compiler_for(const Target& target, int max_cuda) {
  return needs_nvrtc(target) ? open_nvrtc(max_cuda) : open_clang();
}

}  // namespace rudajit
