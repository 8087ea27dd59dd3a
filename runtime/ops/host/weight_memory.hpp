// Memory for weights packed for the CPU.
#pragma once

#include <cstddef>

#include "rudajit/device.hpp"

namespace rudajit::host {

/// Small weights share huge pages, since each is read once in a long while and finds none of its pages in the TLB.
/// That keeps at most one huge page more resident for each thread that packs.
Buffer allocate_weight(std::size_t bytes);

}  // namespace rudajit::host
