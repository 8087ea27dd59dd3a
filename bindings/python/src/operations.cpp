// The operations on GGUF weights.
#include "rudajit/operations.hpp"

#include "call.hpp"
#include "rudajit/error.hpp"

namespace rudajit::python {
namespace {

/// The `dtype=` of a result that no activations decide.
const TensorView& typed_output(Call& call, nb::handle out, nb::handle dtype, std::span<const std::int64_t> shape) {
  const DType wanted = dtype.is_none() ? DType::float32 : activation_named(name_of(dtype_of(dtype)));
  const TensorView& result = call.output("out", out, wanted, shape);
  if (!dtype.is_none() && result.dtype != wanted) {
    throw TypeError("out is " + std::string(name_of(result.dtype)) + "; it must be dtype, " +
                    std::string(name_of(wanted)));
  }
  return result;
}

nb::any call_matmul(nb::handle x, WeightArgument weight, std::string_view precision, nb::handle bias, nb::handle out) {
  const Weight& w = weight_of("w", weight);
  Call call(w.device());
  const TensorView& input = call.input("x", x);
  MatmulOptions options;
  options.precision = precision_named(precision);
  if (!bias.is_none() && nb::isinstance<Weight>(bias)) {
    options.bias = weight_of("bias", bias);
  } else if (!bias.is_none()) {
    options.bias = call.input("bias", bias);
  }
  auto shape = input.shape;
  if (input.rank > 0) shape[input.rank - 1] = w.shape()[0];
  const TensorView& result = call.output("out", out, input.dtype, std::span(shape).first(input.rank));
  options.stream = call.stream();
  call.run([&] { matmul(input, w, result, options); });
  return call.result(result);
}

nb::any call_dequantize(WeightArgument weight, nb::handle dtype, nb::handle out) {
  const Weight& w = weight_of("w", weight);
  Call call(w.device());
  const TensorView& result = typed_output(call, out, dtype, w.shape());
  call.run([&] { dequantize(w, result, call.stream()); });
  return call.result(result);
}

const Definitions definitions([](nb::module_& module) {
  module.def("matmul", call_matmul, "x"_a, "w"_a, "precision"_a = "exact", "bias"_a = nb::none(), nb::kw_only(),
             "out"_a = nb::none(),
             "x of [..., K] by w of [N, K] gives [..., N], in x's type. `bias` is an array or a Weight of N values.\n\n"
             "With precision=\"fast\", x may be rounded to 8 bits per block.");
  module.def("dequantize", call_dequantize, "w"_a, "dtype"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(),
             "The weight's values, in float32 unless `dtype` or `out` says float16 or bfloat16.");
});

}  // namespace
}  // namespace rudajit::python
