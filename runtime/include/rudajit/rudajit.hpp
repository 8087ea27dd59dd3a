// The whole C++ API.
#pragma once

#include "rudajit/cache.hpp"
#include "rudajit/device.hpp"
#include "rudajit/dlpack.hpp"
#include "rudajit/doctor.hpp"
#include "rudajit/error.hpp"
#include "rudajit/gguf.hpp"
#include "rudajit/kernels.hpp"
#include "rudajit/log.hpp"
#include "rudajit/operations.hpp"
#include "rudajit/tuning.hpp"
#include "rudajit/version.hpp"
