#include "rudajit/c/arrays.h"

#include <string>

#include "bindings/c/calls.hpp"
#include "rudajit/arrays.hpp"
#include "rudajit/error.hpp"

using rudajit::c::device_for;
using rudajit::c::guarded;
using rudajit::c::or_defaults;
using rudajit::c::view;

namespace {

rudajit::Scalar scalar_of(const rudajit_scalar& given) {
  switch (given.kind) {
    case RUDAJIT_NO_SCALAR:
      return {};
    case RUDAJIT_SIGNED_SCALAR:
      return given.signed_value;
    case RUDAJIT_UNSIGNED_SCALAR:
      return given.unsigned_value;
    case RUDAJIT_FLOAT_SCALAR:
      return std::complex(given.real, given.imag);
    default:
      throw rudajit::ArgumentError("initial has the kind " + std::to_string(given.kind) +
                                   "; it must be one of RUDAJIT_NO_SCALAR to RUDAJIT_FLOAT_SCALAR");
  }
}

}  // namespace

rudajit_status rudajit_flip(const rudajit_device* device, const rudajit_tensor* x, const int* axes, size_t axis_count,
                            const rudajit_tensor* out, void* stream) {
  return guarded([&] {
    const rudajit::Device on = device_for(device, "x", x);
    rudajit::flip(on, view("x", x, on), rudajit::c::items("axes", axes, axis_count), view("out", out, on), {{stream}});
  });
}

rudajit_status rudajit_scan(const rudajit_device* device, const rudajit_tensor* x, int axis, const rudajit_tensor* out,
                            const rudajit_scan_options* options) {
  return guarded([&] {
    const rudajit::Device on = device_for(device, "x", x);
    const rudajit_scan_options given = or_defaults(options);
    rudajit::scan(on, view("x", x, on), view("out", out, on),
                  {.op = given.op != nullptr ? given.op : "sum",
                   .axis = axis,
                   .exclusive = given.exclusive != 0,
                   .initial = scalar_of(given.initial),
                   .stream = {given.stream}});
  });
}

rudajit_status rudajit_run_length_encode(const rudajit_device* device, const rudajit_tensor* x, const rudajit_runs* out,
                                         const rudajit_run_length_options* options) {
  return guarded([&] {
    const rudajit::Device on = device_for(device, "x", x);
    const rudajit_runs& runs = rudajit::c::required("out", out);
    const rudajit_run_length_options given = or_defaults(options);
    rudajit::run_length_encode(on, view("x", x, on),
                               {view("values", runs.values, on), view("offsets", runs.offsets, on),
                                view("lengths", runs.lengths, on), view("count", runs.count, on)},
                               {.equal = given.equal != nullptr ? given.equal : "",
                                .nontrivial = given.nontrivial != 0,
                                .stream = {given.stream}});
  });
}
