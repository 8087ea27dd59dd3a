// What the files of the module share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <string_view>

#include "rudajit/device.hpp"
#include "rudajit/tensor.hpp"
#include "rudajit/weight.hpp"

namespace nb = nanobind;

namespace rudajit::python {

using nb::literals::operator""_a;

/// One at namespace scope adds a file's functions and classes to the module.
struct Definitions {
  explicit Definitions(void (*define)(nb::module_& module));
};

/// An argument that the stubs call a Weight. It takes any object, so that weight_of can name a wrong one.
struct WeightArgument : nb::handle {
  static constexpr auto Name = nb::handle_t<Weight>::Name;
  using handle::handle;
  WeightArgument(const handle& any) : handle(any) {}
};

/// Throws TypeError, naming the argument.
const Weight& weight_of(const char* name, nb::handle given);
/// A name, or a dtype of NumPy's or PyTorch's.
DType dtype_of(nb::handle given);
/// A name, or a device of PyTorch's. Inside `simulate`, the CPU stands for the simulator.
Device device_of(nb::handle given);
/// Where a call on the host's arrays runs: the CPU, or inside `simulate`, the simulator.
Device host_device();

/// Text from a file may be any bytes. Those that are no UTF-8 become lone surrogates, as in os.fsdecode, and back.
nb::str decode(std::string_view bytes);
std::string encode(const nb::str& text);

/// Runs `work` without the GIL.
template <class Work>
auto released(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

}  // namespace rudajit::python
