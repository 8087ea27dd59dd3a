// What the hardware can do at best, measured in the same run.
#pragma once

#include "rudajit/device.hpp"
#include "tools/bench/options.hpp"
#include "tools/bench/result.hpp"

namespace rudajit::bench {

/// All threads read, or copy, the footprint in the quickest of several ways. A call is one byte read or written.
Contender memory_reader(const Device& device, const Options& options);
Contender memory_copier(const Device& device, const Options& options);

/// All threads multiply in registers: f32 for `exact`, and int8 for `fast`. A call is one operation, and takes for ever
/// on a processor whose peak is not known.
Contender peak_runner(const Options& options, Precision precision);

/// Bytes per second that all threads read from memory.
double measure_read_rate(const Device& device, const Options& options);

Limits measure_cpu_limits(const Device& device, const Options& options);

/// Leaves the device's context current on this thread.
Limits measure_gpu_limits(const Device& device, const Options& options);

}  // namespace rudajit::bench
