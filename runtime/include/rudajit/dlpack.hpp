// From DLPack's description of an array to rudajit's. Errors call the array by `name`.
#pragma once

#include <string_view>

#include "rudajit/device.hpp"
#include "rudajit/dlpack.h"
#include "rudajit/tensor.hpp"

namespace RUDAJIT_API rudajit {

/// Throws TypeError for a type that is no DType, and ArgumentError for a bad shape.
TensorView view_of(const rudajit_tensor& tensor, std::string_view name = "tensor");

/// The device whose own memory that is. Throws ArgumentError for any but a CPU and a CUDA device.
Device device_at(rudajit_place place, std::string_view name = "tensor");
/// Throws ArgumentError unless the device can use memory that is there.
void check_place(rudajit_place place, Device device, std::string_view name = "tensor");

rudajit_place place_of(Device device);
rudajit_dtype dlpack_type(DType type);

}  // namespace RUDAJIT_API rudajit
