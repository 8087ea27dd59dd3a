// How a kernel's calls reach the simulator.
#pragma once

#include <vector>

#include "runtime/device/sim/machine.hpp"
#include "runtime/linker/module.hpp"

/// Binds rj_sim_NAME to the function NAME, whose type must match but for its leading Thread.
#define RUDAJIT_SIM_CALL(name) Import("rj_sim_" #name, static_cast<decltype(&rj_sim_##name)>(hook<name>))

namespace rudajit::sim {

/// Where in its source the kernel is calling from, such as " at cuda/flip.cuh:12", or empty.
inline const char* calling_line = "";

/// Ends the launch with an error that names the thread.
void record_fault(const Thread& thread, const char* text) noexcept;

template <auto Function>
struct Hook;

/// Exceptions cannot pass through generated code, so a thread at fault is suspended for good.
template <class Result, class... Arguments, Result (*Function)(Thread&, Arguments...)>
struct Hook<Function> {
  static Result call(Arguments... arguments) {
    Thread& thread = *running_thread;
    thread.line = calling_line;
    try {
      return Function(thread, arguments...);
    } catch (const std::exception& fault) {
      record_fault(thread, fault.what());
    }
    for (;;) thread.fiber->suspend();
  }
};

template <auto Function>
inline constexpr auto hook = &Hook<Function>::call;

using Imports = std::vector<Import>;

Imports barrier_calls();
Imports grid_calls();
Imports memory_calls();
Imports mma_calls();
Imports pipeline_calls();
Imports warp_calls();
Imports wgmma_calls();

}  // namespace rudajit::sim
