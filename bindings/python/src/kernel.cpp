// Kernels of the user's own.
#include <bit>

#include "call.hpp"
#include "options.hpp"
#include "rudajit/error.hpp"
#include "rudajit/user_kernel.hpp"

namespace rudajit::python {
namespace {

Comptime item_of(const std::string& name, nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<std::string>(nb::str(nb::int_(value.attr("real"))));
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (is_numpy_scalar(value)) {
    if (dtype_of(value.attr("dtype")) != DType::float32) return item_of(name, value.attr("item")());
    return std::bit_cast<float>(nb::cast<std::uint32_t>(value.attr("view")("uint32").attr("item")()));
  }
  if (value.is_type() || is_instance(value, "numpy", "dtype") || is_instance(value, "torch", "dtype")) {
    return dtype_of(value);
  }
  throw TypeError("comptime value " + name + " holds an object of type " + nb::type_name(value.type()).c_str() +
                  "; it must be a real number, a bool, a type, a format, or a flat list of one kind of these");
}

Comptime comptime_of(const std::string& name, nb::handle value) {
  const bool is_list = is_numpy(value) ? nb::cast<int>(value.attr("ndim")) > 0
                                       : nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
  if (!is_list) return item_of(name, value);
  std::vector<Comptime> items;
  for (const nb::handle item : value) items.push_back(item_of(name, item));
  return items;
}

Kernel specialize(const Kernel& kernel, const nb::kwargs& values) {
  std::map<std::string, Comptime> given;
  for (const auto& [key, value] : values) {
    const auto name = nb::cast<std::string>(key);
    given.emplace(name, comptime_of(name, value));
  }
  return released([&] { return kernel.specialize(given); });
}

Dimensions dimensions_of(const char* name, nb::handle given) {
  if (std::int64_t size = 0; nb::try_cast(given, size)) return size;
  std::vector<std::int64_t> sizes;
  if (!nb::try_cast(given, sizes) || sizes.empty() || sizes.size() > 3) {
    throw TypeError(std::string(name) + " is " + nb::repr(given).c_str() + "; it must be an int, or 1 to 3 of them");
  }
  sizes.resize(3, 1);
  return {sizes[0], sizes[1], sizes[2]};
}

/// Empty for an array.
std::optional<Argument> scalar_of(nb::handle value) {
  if (value.is_none()) return Argument(nullptr);
  if (nb::isinstance<nb::float_>(value)) return Argument(nb::cast<double>(value));
  if (nb::isinstance<nb::int_>(value)) {
    int overflow = 0;
    if (const std::int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow); overflow == 0)
      return Argument(number);
    if (std::uint64_t number = 0; nb::try_cast(value, number)) return Argument(number);
    throw ArgumentError(std::string("an argument is ") + nb::repr(value).c_str() + "; it must fit 64 bits");
  }
  return is_numpy_scalar(value) ? scalar_of(value.attr("item")()) : std::nullopt;
}

const char* argument_name(std::size_t index) {
  static const auto names = [] {
    std::array<std::string, 65> all;
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = "arguments[" + std::to_string(i) + ']';
    return all;
  }();
  return names[std::min(index, names.size() - 1)].c_str();
}

/// A number, or a stream of PyTorch's or CuPy's.
Stream stream_of(nb::handle given) {
  const nb::object handle = nb::getattr(given, "cuda_stream", nb::getattr(given, "ptr", given));
  std::uintptr_t address = 0;
  if (!nb::try_cast(handle, address))
    throw TypeError("stream must be a CUstream as an int, or a stream of PyTorch's or CuPy's");
  return {std::bit_cast<void*>(address)};
}

void launch(const Kernel& kernel, nb::handle grid, nb::handle block, const nb::args& given,
            Option<std::int64_t> shared_bytes, nb::handle stream, nb::handle device) {
  Call call = device.is_none() ? Call() : Call(device_of(device));
  if (!stream.is_none()) call.use_stream(stream_of(stream));
  std::vector<Argument> arguments;
  arguments.reserve(given.size());
  std::uint64_t arrays = 0;
  for (const nb::handle value : given) {
    const std::optional<Argument> scalar = scalar_of(value);
    if (!scalar) arrays |= std::uint64_t{1} << arguments.size() % 64;
    arguments.push_back(scalar ? *scalar : call.input(argument_name(arguments.size()), value));
  }
  // The arrays say which device it is, and only then can the kernel say which of them it writes.
  std::uint64_t written = arrays & released([&] { return kernel.written_parameters(call.device(), call.stream()); });
  for (; written != 0; written &= written - 1) {
    const auto index = static_cast<std::size_t>(std::countr_zero(written));
    arguments[index] = call.writable(argument_name(index), given[index]);
  }
  const Dimensions blocks = dimensions_of("grid", grid);
  const Dimensions threads = dimensions_of("block", block);
  const std::int64_t shared = shared_bytes.named("shared_bytes");
  call.run([&] { kernel.launch(call.device(), blocks, threads, arguments, {shared, call.stream()}); });
}

void make_kernel(Kernel* self, Text source, OptionalText entry, Option<std::optional<std::filesystem::path>> folder) {
  released([self, source = source.named("source"), entry = entry.named("entry"), folder = folder.named("folder")] {
    new (self) Kernel(source, entry.value_or(""), folder.value_or(""));
  });
}

Kernel read_kernel(Option<std::filesystem::path> path, OptionalText entry) {
  return released([path = path.named("path"), entry = entry.named("entry")] {
    return Kernel::from_file(path, entry.value_or(""));
  });
}

const Definitions definitions([](nb::module_& module) {
  nb::class_<Kernel>(module, "Kernel",
                     "A CUDA kernel of your own, compiled on first launch and cached as rudajit's are.")
      .def("__init__", make_kernel, "source"_a, "entry"_a = nb::none(), "folder"_a = nb::none(),
           "`entry` names a __global__ function, by default the only one. Quoted includes are read now, from `folder`.")
      .def_static("from_file", read_kernel, "path"_a, "entry"_a = nb::none())
      .def("specialize", specialize, "values"_a,
           "This kernel with values that its source sees as comptime::NAME: ints, bools, floats (a double, or a float "
           "from numpy.float32), types, formats by name, and lists of one kind of these.")
      .def("launch", launch, "grid"_a, "block"_a, "arguments"_a, "shared_bytes"_a = 0, "stream"_a = nb::none(),
           "device"_a = nb::none(),
           "A contiguous array arrives as a pointer, None as a null one, and a number in the declared type. The device "
           "and the stream are by default the first array's.")
      .def("__repr__", [](const Kernel& kernel) { return "<Kernel " + kernel.describe() + '>'; });
});

}  // namespace
}  // namespace rudajit::python
