// The checks that every access of a simulated thread passes. Each throws Fault.
#pragma once

#include "runtime/device/sim/machine.hpp"

namespace rudajit::sim {

/// What an asynchronous copy reads. It may do so before earlier launches have ended, if they did not write it.
void check_copy_source(Thread& thread, const void* pointer, std::size_t bytes);

/// An access that the thread makes or sets going, and that can only be to shared memory.
void check_shared(Thread& thread, const void* pointer, std::size_t bytes, const Access& access);
void check_shared(Thread& thread, const void* pointer, std::size_t bytes, Use use);

void check_alignment(const void* pointer, std::size_t alignment, const char* needed_by);

}  // namespace rudajit::sim
