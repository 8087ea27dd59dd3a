// What rudajit finds on this machine.
#pragma once

#include <string>
#include <vector>

#include "rudajit/export.h"

namespace RUDAJIT_API rudajit {

/// A compiler, the driver or a cache. None is needed for everything.
struct Finding {
  std::string subject;
  bool usable = false;
  std::string detail;  ///< what was found; or why it cannot be used, and how to get it
};

struct DeviceFinding {
  std::string name;           ///< as Device::open takes it
  bool has_compiler = false;  ///< without one it runs only what a cache holds
};

struct DoctorReport {
  std::vector<Finding> parts;
  std::vector<DeviceFinding> devices;
};

/// Opens both compilers and the driver, and compiles nothing.
DoctorReport doctor();

}  // namespace RUDAJIT_API rudajit
