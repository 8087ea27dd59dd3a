#include "rudajit/c/operations.h"

#include <string>

#include "bindings/c/calls.hpp"
#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"

using rudajit::c::guarded;
using rudajit::c::required;
using rudajit::c::view;

namespace {

rudajit::Precision precision_of(int32_t given) {
  if (given != RUDAJIT_EXACT && given != RUDAJIT_FAST) {
    throw rudajit::ArgumentError("precision is " + std::to_string(given) +
                                 "; it must be RUDAJIT_EXACT or RUDAJIT_FAST");
  }
  return static_cast<rudajit::Precision>(given);
}

}  // namespace

rudajit_status rudajit_matmul(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* out,
                              const rudajit_matmul_options* options) {
  return guarded([&] {
    const rudajit::Device device = required("w", w).device.device;
    const rudajit_matmul_options given = rudajit::c::or_defaults(options);
    rudajit::MatmulOptions chosen;
    chosen.precision = precision_of(given.precision);
    chosen.stream = {given.stream};
    if (given.bias != nullptr && given.bias_weight != nullptr) {
      throw rudajit::ArgumentError("options has both bias and bias_weight; give one");
    }
    if (given.bias != nullptr) chosen.bias = view("bias", given.bias, device);
    if (given.bias_weight != nullptr) chosen.bias = given.bias_weight->weight;
    rudajit::matmul(view("x", x, device), w->weight, view("out", out, device), chosen);
  });
}

rudajit_status rudajit_dequantize(const rudajit_weight* w, const rudajit_tensor* out, void* stream) {
  return guarded([&] {
    const rudajit::Device device = required("w", w).device.device;
    rudajit::dequantize(w->weight, view("out", out, device), {stream});
  });
}
