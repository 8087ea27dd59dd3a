// NumPy's arrays, through its own array interface: unlike its DLPack export, that has bfloat16 and is quicker.
#include <array>

#include "dlpack_abi.hpp"
#include "frameworks.hpp"
#include "rudajit/dlpack.hpp"
#include "rudajit/error.hpp"

namespace rudajit::python {
namespace {

// NumPy's own large arrays start 16 bytes into a cache line, so that every wide store would touch two.
constexpr std::size_t line_bytes = 64;
constexpr std::size_t least_aligned_bytes = 1 << 18;

/// Imported with the module. Its references are never dropped, as the interpreter may be gone by then.
struct Numpy {
  nb::handle module = nb::module_::import_("numpy").release();
  nb::handle ndarray = nb::getattr(module, "ndarray").release();
  nb::handle scalar = nb::getattr(module, "generic").release();
  nb::handle empty = nb::getattr(module, "empty").release();
  nb::handle interface = PyUnicode_InternFromString("__array_struct__");
  std::array<nb::handle, 32> dtypes{};
};

Numpy* numpy = nullptr;
const Definitions import_numpy([](nb::module_& /*module*/) { numpy = new Numpy; });

nb::handle numpy_type(DType type) {
  nb::handle& known = numpy->dtypes.at(static_cast<std::size_t>(type));
  if (!known.is_valid()) {
    const nb::object name = nb::cast(name_of(type));
    // ml_dtypes registers bfloat16 and the other types that NumPy lacks.
    const nb::object scalar =
        nb::hasattr(numpy->module, name) ? name : nb::getattr(nb::module_::import_("ml_dtypes"), name, name);
    known = numpy->module.attr("dtype")(scalar).release();
  }
  return known;
}

rudajit_dtype element_type(const char* name, nb::handle array, const NumpyInterface& interface) {
  constexpr std::string_view kinds = "iuf??cb";  // at the places of DLPack's codes
  const std::size_t code = kinds.find(interface.kind);
  const int most_bytes = code == RUDAJIT_COMPLEX ? 16 : 8;
  const int least_bytes = code == RUDAJIT_FLOAT ? 2 : 1;
  if (code != std::string_view::npos && interface.element_bytes >= least_bytes &&
      interface.element_bytes <= most_bytes) {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * interface.element_bytes), 1};
  }
  const nb::object dtype = array.attr("dtype");
  if (dtype.is(numpy->dtypes[static_cast<std::size_t>(DType::bfloat16)])) return dlpack_type(DType::bfloat16);
  try {
    const DType type = dtype_of(dtype.attr("name"));
    numpy_type(type);
    return dlpack_type(type);
  } catch (const TypeError& error) {
    throw TypeError(std::string(name) + "'s " + error.what());
  }
}

class NumpyFramework final : public Framework {
 public:
  Array take(const char* name, nb::handle array, Access access, Ordering& ordering) const override {
    nb::object capsule = nb::getattr(array, numpy->interface);
    const auto& interface = *static_cast<const NumpyInterface*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
    const rudajit_dtype type = element_type(name, array, interface);
    if (access == Access::write && !is_writable(array, interface)) refuse_read_only(name);

    std::array<std::int64_t, 64> strides;  // NumPy's limit
    bool plain = is_native(array, interface);
    const int shift = std::countr_zero(static_cast<unsigned>(interface.element_bytes));
    for (int axis = 0; axis < interface.rank && interface.byte_strides != nullptr; ++axis) {
      strides.at(axis) = interface.byte_strides[axis] >> shift;
      plain &= interface.shape[axis] <= 1 || strides[axis] * interface.element_bytes == interface.byte_strides[axis];
    }
    if (!plain) {
      if (access == Access::write) {
        throw ArgumentError(std::string(name) +
                            " must be in this machine's byte order, with strides of whole elements");
      }
      return take(name, array.attr("astype")(array.attr("dtype").attr("newbyteorder")("=")), access, ordering);
    }
    const rudajit_tensor tensor{interface.data,
                                {RUDAJIT_CPU, 0},
                                interface.rank,
                                type,
                                interface.shape,
                                interface.byte_strides != nullptr ? strides.data() : nullptr,
                                0};
    return {array, std::move(capsule), tensor, name};
  }

  Array make(DType dtype, std::span<const std::int64_t> shape, Device /*device*/, Ordering& ordering) const override {
    const std::size_t bytes = bytes_in(dtype, shape);
    if (bytes < least_aligned_bytes)
      return take("out", numpy->empty(tuple_of(shape), numpy_type(dtype)), Access::write, ordering);
    const Array memory =
        take("out", numpy->empty(bytes + line_bytes, numpy_type(DType::uint8)), Access::write, ordering);
    const std::size_t offset = -reinterpret_cast<std::uintptr_t>(memory.view.data) % line_bytes;
    return take("out", numpy->ndarray(tuple_of(shape), numpy_type(dtype), memory.object, offset), Access::write,
                ordering);
  }

 private:
  /// NumPy clears the flags of a type that it does not know.
  static bool is_native(nb::handle array, const NumpyInterface& interface) {
    if ((interface.flags & NumpyInterface::native_order) != 0) return true;
    return array.attr("dtype").attr("isnative").is(Py_True);
  }

  /// And a scalar lends a copy of itself.
  static bool is_writable(nb::handle array, const NumpyInterface& interface) {
    if (interface.rank > 0 && (interface.flags & NumpyInterface::writable) != 0) return true;
    return nb::cast<bool>(array.attr("flags").attr("writeable"));
  }
};

}  // namespace

const Framework& numpy_framework() {
  static const NumpyFramework framework;
  return framework;
}

bool is_numpy_scalar(nb::handle value) {
  return PyType_IsSubtype(Py_TYPE(value.ptr()), reinterpret_cast<PyTypeObject*>(numpy->scalar.ptr())) != 0;
}
bool is_numpy(nb::handle array) { return nb::isinstance(array, numpy->ndarray) || is_numpy_scalar(array); }

}  // namespace rudajit::python
