// The operations on GGUF weights.
#include "rudajit/operations.hpp"

#include <algorithm>
#include <vector>

#include "call.hpp"
#include "options.hpp"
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

/// The axes of `leading`, and then one of size `last`.
class RowsShape {
 public:
  RowsShape(std::span<const std::int64_t> leading, std::int64_t last)
      : rank_(leading.size() + 1) {  // NOLINT(*-member-init)
    *std::ranges::copy(leading, sizes_.begin()).out = last;
  }
  [[nodiscard]] std::span<const std::int64_t> sizes() const { return std::span(sizes_).first(rank_); }

 private:
  std::array<std::int64_t, TensorView::max_rank + 1> sizes_;
  std::size_t rank_;
};

/// w's size on the axis that is `back` from the end. A weight of too few axes is left for the operation to refuse.
std::int64_t size_from_end(const Weight& w, std::size_t back) {
  return back > w.shape().size() ? 0 : w.shape()[w.shape().size() - back];
}

std::vector<TensorView> operands_of(Call& call, nb::handle operands) {
  std::vector<TensorView> views;
  if (operands.is_none()) return views;
  // An array would be taken row by row.
  if (!is_list_or_tuple(operands)) refuse_type("operands", operands, "a list of arrays");
  for (const nb::handle operand : operands) views.push_back(call.input("an operand", operand));
  return views;
}

nb::any call_matmul(nb::handle x, WeightArgument weight, Text precision, nb::handle bias, OptionalText epilogue,
                    nb::handle operands, nb::handle out) {
  const Weight& w = weight_of("w", weight);
  Call call(w.device());
  const TensorView& input = call.input("x", x);
  MatmulOptions options;
  options.precision = precision_named(precision.named("precision"));
  if (!bias.is_none() && nb::isinstance<Weight>(bias)) {
    options.bias = weight_of("bias", bias);
  } else if (!bias.is_none()) {
    options.bias = call.input("bias", bias);
  }
  const std::vector<TensorView> views = operands_of(call, operands);
  options.epilogue = epilogue.named("epilogue").value_or("");
  options.operands = views;
  const RowsShape shape(shape_of(input).first(std::max(input.rank, 1) - 1), size_from_end(w, 2));
  const TensorView& result = call.output("out", out, input.dtype, shape.sizes());
  options.stream = call.stream();
  call.run([&] { matmul(input, w, result, options); });
  return call.result(result);
}

nb::any call_selected(nb::handle x, WeightArgument weight, nb::handle indices, Text precision, OptionalText epilogue,
                      nb::handle operands, nb::handle status, nb::handle out) {
  const Weight& w = weight_of("w", weight);
  Call call(w.device());
  const TensorView& input = call.input("x", x);
  const TensorView& picks = call.input("indices", indices);
  const std::vector<TensorView> views = operands_of(call, operands);
  SelectedOptions options{precision_named(precision.named("precision")), epilogue.named("epilogue").value_or(""), views,
                          call.status_word(status)};
  const TensorView& result =
      call.output("out", out, input.dtype, RowsShape(shape_of(picks), size_from_end(w, 2)).sizes());
  options.stream = call.stream();
  call.run([&] { matmul_selected(input, w, picks, result, options); });
  return call.result(result);
}

nb::any call_gather(WeightArgument weight, nb::handle indices, nb::handle dtype, nb::handle status, nb::handle out) {
  const Weight& w = weight_of("w", weight);
  Call call(w.device());
  const TensorView& rows = call.input("indices", indices);
  std::int32_t* word = call.status_word(status);
  const TensorView& result = typed_output(call, out, dtype, RowsShape(shape_of(rows), size_from_end(w, 1)).sizes());
  call.run([&] { gather(w, rows, result, {word, call.stream()}); });
  return call.result(result);
}

template <auto Operation>
nb::any call_elementwise(nb::handle x, WeightArgument weight, nb::handle out) {
  const Weight& w = weight_of("w", weight);
  Call call(w.device());
  const TensorView& input = call.input("x", x);
  const TensorView& result = call.output("out", out, input.dtype, shape_of(input));
  call.run([&] { Operation(input, w, result, call.stream()); });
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
             "epilogue"_a = nb::none(), "operands"_a = nb::none(), "out"_a = nb::none(),
             "x of [..., K] by w of [N, K] gives [..., N], in x's type. `bias` is an array or a Weight of N values.\n\n"
             "With precision=\"fast\", x may be rounded to 8 bits per block. `epilogue` is a C++ expression that gives "
             "each result from y, the sum, and a[i], the matching element of operands[i]: \"silu(y) * a[0]\".");
  module.def("matmul_selected", call_selected, "x"_a, "w"_a, "indices"_a, "precision"_a = "exact", nb::kw_only(),
             "epilogue"_a = nb::none(), "operands"_a = nb::none(), "status"_a = nb::none(), "out"_a = nb::none(),
             "x of [T, I, K], w of [E, N, K] and indices of [T, S] give [T, S, N]: x[t, s % I] by w[indices[t, s]].\n\n"
             "An index out of range makes its row NaN and raises IndexError; on a GPU, synchronize() does. Given "
             "`status`, an array of one int32, that is set to 1 instead.");
  module.def("gather", call_gather, "w"_a, "indices"_a, "dtype"_a = nb::none(), nb::kw_only(), "status"_a = nb::none(),
             "out"_a = nb::none(),
             "The rows of w of [N, K] that indices of [...] name, as [..., K]. `dtype` is as for dequantize, and a bad "
             "index as for matmul_selected.");
  module.def("add", call_elementwise<add>, "x"_a, "w"_a, nb::kw_only(), "out"_a = nb::none(),
             "x of [..., K] plus a weight of K values. `out` may be x.");
  module.def("multiply", call_elementwise<multiply>, "x"_a, "w"_a, nb::kw_only(), "out"_a = nb::none(),
             "x of [..., K] times a weight of K values. `out` may be x.");
  module.def("dequantize", call_dequantize, "w"_a, "dtype"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(),
             "The weight's values, in float32 unless `dtype` or `out` says float16 or bfloat16.");
});

}  // namespace
}  // namespace rudajit::python
