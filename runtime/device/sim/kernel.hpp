// A CUDA kernel that was compiled for the simulator, in memory.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "codegen/variant.hpp"
#include "common/signature.hpp"
#include "sim/calls.hpp"

namespace rudajit::sim {

/// `__shared__` stands for `thread_local`, which Clang is told to emulate: each variable becomes one of these, and
/// each use a call with its address. That is how every block gets its own copy.
struct SharedVariable {
  std::size_t bytes;
  std::size_t alignment;
  std::size_t offset;  ///< in a block's shared memory; the compiler leaves it for us to fill
  const void* initial_value;
};

struct Kernel {
  Export exported{};
  Signature signature{};  ///< of a user's kernel
  std::vector<const SharedVariable*> shared_variables;
  int static_shared_bytes = 0;
  /// Past the variables, which have gaps between them so that running off one is noticed.
  std::size_t dynamic_shared_offset = 0;
  /// Its tables and `__device__` variables.
  std::vector<std::span<std::byte>> sections;
};

Kernel load_kernel(const Variant& variant);

}  // namespace rudajit::sim
