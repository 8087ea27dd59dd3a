// Runs deliberately broken kernels, which only the simulator may be given.
#pragma once

#include <doctest/doctest.h>

#include "support/cuda_snippet.hpp"
#include "support/system.hpp"

namespace rudajit::test {

/// The error must name the kernel and a thread and hold the reason, in whatever order the threads run.
inline void check_fault(const Snippet& snippet, const std::string& reason) {
  CAPTURE(snippet.statements);
  for (const char* seed : {"0", "1", "2", "3"}) {
    const ScopedVariable order("RUDAJIT_SIM_SEED", seed);
    const std::string error = error_of([&] { snippet.run(Device::open("sim")); });
    CHECK(error == Holds{"in test --target sim:sm_90"});
    CHECK(error == Holds{": thread "});
    CHECK(error == Holds{reason});
  }
}

}  // namespace rudajit::test
