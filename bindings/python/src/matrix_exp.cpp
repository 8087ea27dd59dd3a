#include "rudajit/matrix_exp.hpp"

#include "call.hpp"
#include "options.hpp"
#include "rudajit/error.hpp"

namespace rudajit::python {
namespace {

nb::any call_matrix_exp(nb::handle a, nb::handle imag, nb::handle compute, nb::handle out) {
  Call call;
  const TensorView& real = call.input("a", a);
  const TensorView* imaginary = call.optional_input("imag", imag);
  const auto output = [&](const char* name, nb::handle given) -> const TensorView& {
    return call.output(name, given, real.dtype, shape_of(real));
  };
  const auto type = compute.is_none() ? std::nullopt : std::optional(dtype_of(compute));
  if (imaginary == nullptr) {
    const TensorView& result = output("out", out);
    call.run([&] { matrix_exp(call.device(), real, result, {type, call.stream()}); });
    return call.result(result);
  }

  const bool is_pair = is_list_or_tuple(out) && nb::len(out) == 2;
  if (!out.is_none() && !is_pair) {
    throw TypeError("with imag, out must be a pair of arrays: the real and the imaginary plane");
  }
  const nb::tuple planes = out.is_none() ? nb::tuple(nb::make_tuple(out, out)) : nb::tuple(out);
  const TensorView& result = output("out", planes[0]);
  const TensorView& imaginary_result = output("out_imag", planes[1]);
  call.run([&] { matrix_exp(call.device(), real, *imaginary, result, imaginary_result, {type, call.stream()}); });
  return nb::borrow<nb::any>(nb::make_tuple(call.result(result), call.result(imaginary_result)));
}

const Definitions definitions([](nb::module_& module) {
  module.def("matrix_exp", call_matrix_exp, "a"_a, "imag"_a = nb::none(), nb::kw_only(), "compute"_a = nb::none(),
             "out"_a = nb::none(),
             "The exponential of each matrix of a, which is [..., n, n], real or complex. `out` may be `a` itself.\n\n"
             "With `imag`, the matrices are a + 1j * imag, and the result and `out` are pairs of planes.\n"
             "compute=\"float64\" does the arithmetic for a narrower type in float64.");
});

}  // namespace
}  // namespace rudajit::python
