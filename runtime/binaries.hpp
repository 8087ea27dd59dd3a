// A variant's binary, from the disk cache or else from its compiler.
//
// `max_cuda` is the newest major version of CUDA whose cubins the caller can load. Host code ignores it.
#pragma once

#include <optional>

#include "cache/disk_cache.hpp"
#include "codegen/compiler.hpp"

namespace rudajit {

/// An entry has a field for each parameter, whose name starts so.
inline constexpr std::string_view parameter_field = "parameter ";

struct Binary : Compiled {
  cache::DiskCache::Origin origin = cache::DiskCache::Origin::found;
};

/// Covers what decides the binary: the generated source, each file that it includes, the options, and for a cubin
/// CUDA's major version.
cache::Key cache_key(const Variant& variant, const Source& source, int cuda_major);

/// Under which its binary may be, the newest CUDA's first.
std::vector<cache::Key> cache_keys(const Variant& variant, int max_cuda = newest_cuda);

/// Opens no compiler.
std::optional<Binary> find_binary(const Variant& variant, int max_cuda = newest_cuda,
                                  cache::Access access = cache::Access::use);

enum class Presence : std::uint8_t { nowhere, writable, read_only };

/// Which cache has a sound entry for it: a read-only one, if both do. It does not count as a use.
Presence presence_of(const Variant& variant);

/// The older GPU whose cubins this one loads, and for which every plan is the same.
std::optional<Target> older_kin(const Target& target);

/// Opens the compiler, and compiles unless the cache has what this very version built, or with `any_version` what
/// any did.
Binary build_binary(const Variant& variant, int max_cuda, bool any_version);

/// Why a call cannot compile for the target. Empty if it can, and the compiler is then open.
std::string obstacle_to_compiling(const Target& target, int max_cuda = newest_cuda);

/// What a device calls on a miss in memory. Heeds RUDAJIT_COMPILE and RUDAJIT_RECORD.
Binary obtain_binary(const Variant& variant, int max_cuda = newest_cuda);

}  // namespace rudajit
