// The whole C++ API.
#pragma once

#include "rudajit/arrays.hpp"
#include "rudajit/cache.hpp"
#include "rudajit/delta_rule.hpp"
#include "rudajit/device.hpp"
#include "rudajit/dlpack.hpp"
#include "rudajit/doctor.hpp"
#include "rudajit/error.hpp"
#include "rudajit/format.hpp"
#include "rudajit/gguf.hpp"
#include "rudajit/kernels.hpp"
#include "rudajit/log.hpp"
#include "rudajit/operations.hpp"
#include "rudajit/tensor.hpp"
#include "rudajit/tuning.hpp"
#include "rudajit/version.hpp"
#include "rudajit/weight.hpp"
