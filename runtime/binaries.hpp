// A variant's binary, from the disk cache or else from its compiler.
//
// `max_cuda` is the newest major version of CUDA whose cubins the caller can load. Host code ignores it.
#pragma once

#include <optional>

#include "cache/disk_cache.hpp"
#include "codegen/compiler.hpp"

namespace rudajit {

struct Binary : Compiled {
  cache::DiskCache::Origin origin = cache::DiskCache::Origin::found;
};

/// Covers what decides the binary: the generated source, each file that it includes, the options, and for a cubin
/// CUDA's major version.
cache::Key cache_key(const Variant& variant, const Source& source, int cuda_major);

/// Opens no compiler.
std::optional<Binary> find_binary(const Variant& variant, int max_cuda = newest_cuda);

/// Opens the compiler, and compiles unless the cache has what this very version built, or with `any_version` what
/// any did.
Binary build_binary(const Variant& variant, int max_cuda, bool any_version);

/// What a device calls on a miss in memory. Heeds RUDAJIT_COMPILE.
Binary obtain_binary(const Variant& variant, int max_cuda = newest_cuda);

}  // namespace rudajit
