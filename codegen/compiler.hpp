// What the two compilers have in common.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/source.hpp"
#include "codegen/variant.hpp"

namespace rudajit {

/// CUDA's major versions that rudajit knows. A driver loads the cubins of its own and of older ones.
inline constexpr int oldest_cuda = 12;
inline constexpr int newest_cuda = 13;

enum class Output : std::uint8_t {
  binary,  ///< a cubin, or an ELF object
  text,    ///< PTX, or assembly
};

struct Compiled {
  std::string code{};
  std::string compiler{};  ///< name and exact version
  std::string warnings{};
  std::string symbol{};  ///< the mangled name of a user's kernel, in a cubin
  int cuda_major = 0;    ///< 0 for host code
  int registers = 0;     ///< per thread, in a cubin
  int spill_bytes = 0;   ///< local memory per thread, in a cubin
};

/// Safe to use from many threads.
class Compiler {
 public:
  Compiler() = default;
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  virtual ~Compiler() = default;

  [[nodiscard]] virtual std::string version() const = 0;
  [[nodiscard]] virtual std::string path() const = 0;
  [[nodiscard]] virtual int cuda_major() const { return 0; }
  /// Throws CompileError.
  [[nodiscard]] virtual Compiled compile(const Variant& variant, const Source& source, Output output) const = 0;
};

/// Whether the target's binaries are cubins.
inline bool needs_nvrtc(const Target& target) { return target.is_cuda() && !target.simulated; }

/// The options that decide the binary. Opens no compiler.
std::vector<std::string> compiler_options(const Target& target);

/// Opens the target's compiler on first need; NVRTC at the newest major version up to `max_cuda`.
/// Throws Error, saying what is missing and how to get it.
const Compiler& compiler_for(const Target& target, int max_cuda = newest_cuda);

}  // namespace rudajit
