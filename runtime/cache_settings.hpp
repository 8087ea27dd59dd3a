// Which disk cache this process uses, and whether it may compile.
#pragma once

#include <memory>

#include "cache/disk_cache.hpp"

namespace rudajit {

/// Follows set_cache_dir and the environment as they are now.
std::shared_ptr<cache::DiskCache> current_disk_cache();

/// False under RUDAJIT_COMPILE=never.
bool may_compile();

}  // namespace rudajit
