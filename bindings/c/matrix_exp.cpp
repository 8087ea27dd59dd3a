#include "rudajit/c/matrix_exp.h"

#include "bindings/c/calls.hpp"
#include "rudajit/matrix_exp.hpp"

rudajit_status rudajit_matrix_exp(const rudajit_device* device, const rudajit_tensor* a, const rudajit_tensor* out,
                                  const rudajit_matrix_exp_options* options) {
  return rudajit::c::guarded([&] {
    const rudajit::Device where = rudajit::c::device_for(device, "a", a);
    const rudajit_matrix_exp_options given = rudajit::c::or_defaults(options);
    const auto view = [&](const char* name, const rudajit_tensor* tensor) {
      return rudajit::c::view(name, tensor, where);
    };
    rudajit::MatrixExpOptions chosen{.stream = {given.stream}};
    if (given.compute != nullptr) chosen.compute = rudajit::dtype_named(given.compute);
    if (given.imag == nullptr && given.out_imag == nullptr) {
      rudajit::matrix_exp(where, view("a", a), view("out", out), chosen);
    } else {
      rudajit::matrix_exp(where, view("a", a), view("imag", given.imag), view("out", out),
                          view("out_imag", given.out_imag), chosen);
    }
  });
}
