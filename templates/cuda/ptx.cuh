// Every hardware instruction that the kernels name. The simulator has a portable twin of each.
#pragma once

#ifdef RJ_SIM
#include "sim/ptx.hpp"
#else
#include "cuda/ptx/arithmetic.cuh"
#include "cuda/ptx/memory.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/pipeline.cuh"
#include "cuda/ptx/threads.cuh"
#include "cuda/ptx/wgmma.cuh"
#endif
