// Flip, scan and run-length encoding.
#include "rudajit/arrays.hpp"

#include <cstring>
#include <numeric>
#include <utility>

#include "call.hpp"
#include "options.hpp"
#include "rudajit/dlpack.hpp"
#include "rudajit/error.hpp"

namespace rudajit::python {
namespace {

int axis_of(const char* name, nb::handle given, const char* fits) {
  const Py_ssize_t axis = PyNumber_AsSsize_t(given.ptr(), nullptr);
  if (PyErr_Occurred() != nullptr) refuse_type(name, given, fits);
  if (!std::in_range<int>(axis)) {
    throw ArgumentError(std::string(name) + ": got " + nb::str(given).c_str() + ", but x has no such axis");
  }
  return static_cast<int>(axis);
}

nb::any call_flip(nb::handle x, nb::handle axes, nb::handle out) {
  constexpr const char* fits = "an int, a sequence of ints, or None";
  Call call;
  const TensorView& input = call.input("x", x);
  std::array<int, TensorView::max_rank> numbers;
  std::size_t count = 0;
  if (axes.is_none()) {
    count = input.rank;
    std::iota(numbers.begin(), numbers.end(), 0);
  } else if (PySequence_Check(axes.ptr()) == 0) {
    numbers[count++] = axis_of("axes", axes, fits);
  } else {
    for (const nb::handle axis : axes) {
      if (count == numbers.size()) throw ArgumentError("axes: there are more than an array can have");
      numbers[count++] = axis_of("one of axes", axis, "an int");
    }
  }
  const TensorView& result = call.output("out", out, input.dtype, shape_of(input));
  call.run([&] { flip(call.device(), input, std::span(numbers).first(count), result, {.stream = call.stream()}); });
  return call.result(result);
}

Scalar scalar_of(nb::handle given) {
  if (given.is_none()) return {};
  // NumPy's and PyTorch's scalars.
  const nb::object number = nb::hasattr(given, "item") ? given.attr("item")() : nb::borrow(given);
  if (std::int64_t value = 0; nb::isinstance<nb::int_>(number) && nb::try_cast(nb::int_(number), value)) return value;
  if (std::uint64_t value = 0; nb::isinstance<nb::int_>(number) && nb::try_cast(number, value)) return value;
  const std::complex value(PyComplex_RealAsDouble(number.ptr()),
                           PyComplex_Check(number.ptr()) ? PyComplex_ImagAsDouble(number.ptr()) : 0);
  if (PyErr_Occurred() != nullptr) refuse_type("initial", given, "a number");
  return value;
}

nb::any call_scan(nb::handle x, Text op, nb::handle axis, Flag exclusive, nb::handle initial, nb::handle out) {
  Call call;
  const TensorView& input = call.input("x", x);
  const TensorView& result = call.output("out", out, input.dtype, shape_of(input));
  const ScanOptions options{.op = op.named("op"),
                            .axis = axis_of("axis", axis, "an int"),
                            .exclusive = exclusive.named("exclusive"),
                            .initial = scalar_of(initial),
                            .stream = call.stream()};
  call.run([&] { scan(call.device(), input, result, options); });
  return call.result(result);
}

/// On a short input, cutting three views takes longer than all the rest. So its runs are found here, and then copied.
struct ShortRuns {
  static constexpr std::int64_t most_records = 2048;
  static constexpr std::int64_t most_bytes = 8 * most_records;

  static bool hold(const TensorView& x) {
    auto bytes = static_cast<double>(size_of(x.dtype));
    for (const std::int64_t size : shape_of(x)) bytes *= static_cast<double>(size);
    return x.rank > 0 && x.shape[0] <= most_records && bytes > 0 && bytes <= most_bytes;
  }

  nb::tuple encode(Call& call, const TensorView& x, DType whole, const RunLengthOptions& options) {
    std::int64_t count = 0;
    const Runs runs{{values.data(), x.dtype, shape_of(x)},
                    {offsets.data(), whole, {x.shape[0]}},
                    {lengths.data(), whole, {x.shape[0]}},
                    {&count, whole, {1}}};
    call.run([&] { run_length_encode(call.device(), x, runs, options); });
    const auto copy = [&](const TensorView& found) {
      auto shape = found.shape;
      shape[0] = count;
      const TensorView& made = call.output("out", nb::none(), found.dtype, std::span(shape).first(found.rank));
      if (count > 0) std::memcpy(made.data, found.data, count * found.strides[0] * size_of(found.dtype));
      return call.result(made);
    };
    return nb::make_tuple(copy(runs.values), copy(runs.offsets), copy(runs.lengths));
  }

  std::array<std::byte, most_bytes> values;
  std::array<std::int64_t, most_records> offsets;
  std::array<std::int64_t, most_records> lengths;
};

using Three = nb::typed<nb::tuple, nb::any, nb::any, nb::any>;

Three call_run_length_encode(nb::handle x, OptionalText expression, Flag nontrivial, nb::handle out) {
  const std::optional<std::string_view> equal = expression.named("equal");
  if (is_list_or_tuple(out) ? nb::len(out) != 3 : !out.is_none()) {
    throw TypeError("out must be a tuple of three arrays: values, offsets and lengths");
  }
  if (equal && equal->empty()) throw ArgumentError("equal is empty; it must be a C++ expression in a and b, or None");
  Call call;
  const TensorView& input = call.input("x", x);
  const DType whole = call.is_torch() ? DType::int64 : DType::uint64;
  const bool on_host = call.device() == device_at({RUDAJIT_CPU, 0});
  const RunLengthOptions options{
      .equal = equal.value_or(""), .nontrivial = nontrivial.named("nontrivial"), .stream = call.stream()};
  if (on_host && out.is_none() && ShortRuns::hold(input)) {
    ShortRuns found;
    return found.encode(call, input, whole, options);
  }
  const auto output = [&](const char* name, int place, DType dtype, std::size_t rank) -> const TensorView& {
    const nb::object given = out.is_none() ? nb::none() : nb::object(out[place]);
    return call.output(name, given, dtype, shape_of(input).first(std::min<std::size_t>(rank, input.rank)));
  };
  const std::array views{&output("values", 0, input.dtype, input.rank), &output("offsets", 1, whole, 1),
                         &output("lengths", 2, whole, 1)};
  std::int64_t count = 0;
  const Runs runs{*views[0], *views[1], *views[2],
                  on_host ? TensorView(&count, whole, {1}) : call.output("count", nb::none(), whole, {})};
  call.run([&] {
    run_length_encode(call.device(), input, runs, options);
    if (!on_host) call.device().download(std::as_writable_bytes(std::span(&count, 1)), runs.count.data, call.stream());
  });
  const nb::slice front(static_cast<Py_ssize_t>(count));
  const auto trimmed = [&](int place) -> nb::object {
    const nb::object all = call.result(*views[place]);
    if (nb::hasattr(all, "__getitem__")) return all[front];
    // DLPack has no slices, so an array that has only that protocol gets a copy.
    TensorView found = *views[place];
    found.shape[0] = count;
    const TensorView& made = call.output("out", nb::none(), found.dtype, shape_of(found));
    call.run([&] { flip(call.device(), found, {}, made, {.stream = call.stream()}); });
    return call.result(made);
  };
  return nb::make_tuple(trimmed(0), trimmed(1), trimmed(2));
}

const Definitions definitions([](nb::module_& module) {
  module.def("flip", call_flip, "x"_a, "axes"_a.none(), nb::kw_only(), "out"_a = nb::none(),
             "x reversed along `axes`: an int, several, or None for all. `out` may be x.");
  module.def("scan", call_scan, "x"_a, "op"_a = "sum", "axis"_a = -1, "exclusive"_a = false, "initial"_a = nb::none(),
             nb::kw_only(), "out"_a = nb::none(),
             "Running results along an axis, in x's type. `out` may be x.\n\n"
             "`op` is \"sum\", \"product\", \"min\", \"max\", or an associative C++ expression in a and b. `initial` "
             "stands before the first element. An exclusive scan leaves each result's own element out.");
  module.def("run_length_encode", call_run_length_encode, "x"_a, "equal"_a = nb::none(), "nontrivial"_a = false,
             nb::kw_only(), "out"_a = nb::none(),
             "The first value, the offset and the length of each run of equal neighbours along the first axis.\n\n"
             "`equal` is a C++ expression in a and b; in a 2-D x, a[i] is a field of a record. `nontrivial` keeps the "
             "runs longer than 1. `out` is three arrays of x's length, and the results are views of their fronts.");
});

}  // namespace
}  // namespace rudajit::python
