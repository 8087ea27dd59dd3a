// Weight, and the GGUF files that weights come from.
#include <nanobind/stl/filesystem.h>

#include <algorithm>

#include "call.hpp"
#include "options.hpp"
#include "rudajit/dlpack.hpp"
#include "rudajit/error.hpp"
#include "rudajit/gguf.hpp"

namespace rudajit::python {
namespace {

using Shape = nb::typed<nb::tuple, int, nb::ellipsis>;

std::span<std::byte> bytes_of(const std::string& name, const TensorView& view) {
  if (view.dtype != DType::uint8) {
    throw TypeError(name + " is " + std::string(name_of(view.dtype)) + "; it must be uint8, as in the file");
  }
  std::int64_t count = std::ranges::count(shape_of(view), 0) == 0 ? 1 : 0;
  for (int axis = view.rank - 1; axis >= 0 && count != 0; count *= view.shape[axis--]) {
    if (view.shape[axis] > 1 && view.strides[axis] != count) throw ArgumentError(name + " must be contiguous");
  }
  return {static_cast<std::byte*>(view.data), static_cast<std::size_t>(count)};
}

void make_weight(Weight* self, nb::handle blocks, Text name, Option<std::vector<std::int64_t>> sizes, Flag order,
                 nb::handle device) {
  const Format format = Format::named(name.named("format"));
  const std::vector<std::int64_t> shape = sizes.named("shape");
  const bool big_endian = order.named("big_endian");
  const nb::module_ numpy = nb::module_::import_("numpy");
  const bool is_array = is_numpy(blocks) || nb::hasattr(blocks, "__dlpack__");
  Call call(device_at({RUDAJIT_CPU, 0}));
  const nb::object array = is_array ? nb::borrow(blocks) : numpy.attr("frombuffer")(blocks, "uint8");
  call.input("blocks", array);
  const nb::object flat = numpy.attr("ravel")(is_numpy(array) ? array : numpy.attr("from_dlpack")(array));
  const std::span<const std::byte> bytes = bytes_of("blocks", call.input("blocks", flat));
  const Device where = device_of(device);
  released([&] { new (self) Weight(bytes, format, shape, big_endian, where); });
}

nb::any blocks_of(const Weight& w, nb::handle out) {
  const std::span<const std::int64_t> values = w.shape();
  std::vector<std::int64_t> shape(values.begin(), values.end());
  shape.back() = shape.back() / w.format().block_values() * w.format().block_bytes();
  Call call(w.device());
  const TensorView& result = call.output("out", out, DType::uint8, shape);
  call.run([&] { w.blocks(bytes_of("out", result), call.stream()); });
  return call.result(result);
}

Weight slice_of(const Weight& w, const nb::slice& range) {
  const auto [first, end, step, count] = range.compute(w.shape()[0]);
  if (step != 1) throw ArgumentError("the slice has step " + std::to_string(step) + "; a weight takes step 1");
  return released(
      [&, first = first, count = count] { return w.slice(first, first + static_cast<std::int64_t>(count)); });
}

Weight item_of(const Weight& w, std::int64_t index) {
  return released([&] { return w[index < 0 && index >= -w.shape()[0] ? index + w.shape()[0] : index]; });
}

Weight moved_to(const Weight& w, nb::handle device) {
  const Device where = device_of(device);
  return released([&] { return w.to(where); });
}

nb::tuple reduce(const Weight& w) {
  const std::vector<std::byte> blocks = released([&] { return w.blocks(); });
  return nb::make_tuple(nb::type<Weight>(), nb::make_tuple(nb::bytes(blocks.data(), blocks.size()), w.format().name(),
                                                           tuple_of(w.shape()), w.big_endian(), w.device().name()));
}

void define_weight(nb::module_& module) {
  nb::class_<Weight>(module, "Weight", "A GGUF tensor, packed for one device. It is immutable.")
      .def("__init__", make_weight, "blocks"_a, "format"_a, "shape"_a, "big_endian"_a = false, "device"_a = "cpu",
           "Packs a copy of `blocks`: bytes or a uint8 array in the host's memory, laid out as in the file.")
      .def_prop_ro("format", [](const Weight& w) { return w.format().name(); })
      .def_prop_ro("shape", [](const Weight& w) -> Shape { return tuple_of(w.shape()); })
      .def_prop_ro("nbytes", &Weight::nbytes, "Memory taken on the device.")
      .def_prop_ro("device", [](const Weight& w) { return w.device().name(); })
      .def_prop_ro("big_endian", &Weight::big_endian)
      .def("blocks", blocks_of, nb::kw_only(), "out"_a = nb::none(),
           "The file's layout again: uint8, a row of bytes for each row of values, on the weight's device.")
      .def("to", moved_to, "device"_a, "A copy for another device.")
      .def("__len__", [](const Weight& w) { return w.shape()[0]; })
      .def("__getitem__", slice_of)
      .def("__getitem__", item_of)
      .def("__reduce__", reduce)
      .def("__deepcopy__", [](const Weight& w, nb::handle /*memo*/) { return w; })
      .def("__repr__", [](const Weight& w) {
        return nb::str("Weight({!r}, shape={}, device={!r})")
            .format(w.format().name(), tuple_of(w.shape()), w.device().name());
      });
}

nb::object object_of(const MetadataValue& stored) {
  return std::visit(
      []<class Type>(const Type& held) -> nb::object {
        if constexpr (std::is_same_v<Type, MetadataValue::Array>) {
          nb::list items;
          for (const MetadataValue& item : held) items.append(object_of(item));
          return items;
        } else if constexpr (std::is_same_v<Type, std::string>) {
          return decode(held);
        } else {
          return nb::cast(held);
        }
      },
      stored.value);
}

nb::typed<nb::dict, nb::str, nb::any> metadata_of(const GgufModel& model, std::string_view prefix) {
  nb::dict metadata;
  for (const std::string& key : model.metadata_keys()) {
    if (key.starts_with(prefix)) metadata[decode(key)] = object_of(model.metadata(key));
  }
  return metadata;
}

nb::typed<nb::dict, nb::str, nb::any> tensors_of(const GgufModel& model) {
  nb::dict tensors;
  for (const GgufTensor& tensor : model.tensors()) {
    const auto format = tensor.format ? std::optional(tensor.format->name()) : std::nullopt;
    tensors[decode(tensor.name)] = nb::make_tuple(format, tuple_of(tensor.shape), tensor.gguf_id, tensor.big_endian);
  }
  return tensors;
}

void open_model(GgufModel* self, const std::filesystem::path& path, nb::handle device) {
  const Device where = device_of(device);
  released([&] { new (self) GgufModel(open_gguf(path, where)); });
}

Weight weight_named(const GgufModel& model, const nb::str& name) {
  const std::string bytes = encode(name);
  return released([&] { return model.weight(bytes); });
}

Weight packed_for(const GgufModel& model, const nb::str& name, nb::handle device) {
  const std::string bytes = encode(name);
  const Device where = device_of(device);
  return released([&] { return model.pack(bytes, where); });
}

const Definitions definitions([](nb::module_& module) {
  define_weight(module);
  nb::class_<GgufModel>(module, "_GgufFile")
      .def("__init__", open_model, "path"_a, "device"_a)
      .def("metadata", metadata_of, "prefix"_a)
      .def("tensors", tensors_of)
      .def("weight", weight_named, "name"_a)
      .def("pack", packed_for, "name"_a, "device"_a);
  nb::list names;
  for (const Format format : Format::all()) names.append(format.name());
  module.attr("formats") = nb::tuple(names);
});

}  // namespace

const Weight& weight_of(const char* name, nb::handle given) {
  if (!nb::isinstance<Weight>(given) || !nb::inst_ready(given)) {
    throw TypeError(std::string(name) + " is of type " + nb::type_name(given.type()).c_str() +
                    "; it must be a rudajit.Weight");
  }
  return *nb::inst_ptr<Weight>(given);
}

}  // namespace rudajit::python
