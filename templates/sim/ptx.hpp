// A portable twin of each wrapper of cuda/ptx/, in a file of the same name. What they mean is said there.
#pragma once

#include "sim/ptx/arithmetic.hpp"
#include "sim/ptx/memory.hpp"
#include "sim/ptx/mma.hpp"
#include "sim/ptx/pipeline.hpp"
#include "sim/ptx/threads.hpp"
#include "sim/ptx/wgmma.hpp"
