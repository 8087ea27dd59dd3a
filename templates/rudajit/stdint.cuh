// Stands for <stdint.h> and <cstdint> in users' kernels.
#pragma once

#include "common/base.hpp"

namespace rudajit::fixed_width {
using int8_t = i8;
using int16_t = i16;
using int32_t = i32;
using int64_t = i64;
using uint8_t = u8;
using uint16_t = u16;
using uint32_t = u32;
using uint64_t = u64;
using uintptr_t = u64;
}  // namespace rudajit::fixed_width

using namespace rudajit::fixed_width;

namespace std {
using namespace rudajit::fixed_width;
}
