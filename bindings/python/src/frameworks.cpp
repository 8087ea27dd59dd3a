#include "frameworks.hpp"

#include <nanobind/ndarray.h>
#include <sys/mman.h>

#include <memory>
#include <unordered_map>

#include "dlpack_abi.hpp"
#include "rudajit/dlpack.hpp"
#include "rudajit/error.hpp"

namespace rudajit::python {
namespace {

bool on_gpu(rudajit_place place) { return place.type == RUDAJIT_CUDA || place.type == RUDAJIT_CUDA_MANAGED; }

rudajit_tensor contiguous(void* data, DType dtype, std::span<const std::int64_t> shape, Device device) {
  return {data, place_of(device), static_cast<std::int32_t>(shape.size()), dlpack_type(dtype), shape.data(), nullptr,
          0};
}

/// Any producer, through `__dlpack__`. The producer orders its work before the call's stream; as nothing orders the
/// call before the producer's later work, the call waits for its own end.
class DlpackFramework : public Framework {
 public:
  Array take(const char* name, nb::handle array, Access access, Ordering& ordering) const override {
    const nb::tuple where(array.attr("__dlpack_device__")());
    const rudajit_place place{nb::cast<std::int32_t>(nb::int_(where[0])), nb::cast<std::int32_t>(where[1])};
    device_at(place, name);
    nb::object stream = nb::none();
    if (on_gpu(place)) {
      constexpr std::uintptr_t legacy_default = 1;
      stream = nb::int_(std::max(reinterpret_cast<std::uintptr_t>(join(place, ordering).handle), legacy_default));
    }
    nb::object capsule = export_from(array, stream);
    if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
      // The older form cannot say whether the array may be written.
      if (access == Access::write) refuse_read_only(name);
      const auto& tensor = *static_cast<const rudajit_tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
      return {array, std::move(capsule), tensor, name};
    }
    const auto* managed = static_cast<const ManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (managed == nullptr) nb::raise_python_error();
    if (managed->version.major != 1) {
      throw TypeError(std::string(name) + " comes as DLPack " + std::to_string(managed->version.major) +
                      "; it must be 1");
    }
    if (access == Access::write && (managed->flags & (ManagedTensor::read_only | ManagedTensor::copied)) != 0) {
      refuse_read_only(name);
    }
    return {array, std::move(capsule), managed->tensor, name};
  }

  Array make(DType dtype, std::span<const std::int64_t> shape, Device device, Ordering& ordering) const override {
    const std::size_t bytes = bytes_in(dtype, shape);
    const rudajit_place place = place_of(device);
    auto buffer = std::make_unique<Buffer>(device_at(place).allocate(std::max<std::size_t>(bytes, 1)));
    const rudajit_tensor tensor = contiguous(buffer->get(), dtype, shape, device);
    const nb::capsule owner(buffer.release(), [](void* held) noexcept { delete static_cast<Buffer*>(held); });
    const std::vector<std::size_t> sizes(shape.begin(), shape.end());
    nb::ndarray<nb::array_api> array(tensor.data, sizes.size(), sizes.data(), owner, nullptr,
                                     {tensor.dtype.code, tensor.dtype.bits, 1}, place.type, place.id);
    if (on_gpu(place)) ordering.waits = true;
    return {array.cast(), {}, tensor, "out"};
  }

  [[nodiscard]] nb::object finish(const Array& made, nb::handle like) const override {
    if (!like.is_valid()) return made.object;
    const nb::object space =
        nb::hasattr(like, "__array_namespace__") ? like.attr("__array_namespace__")() : package_of(like);
    return nb::hasattr(space, "from_dlpack") ? space.attr("from_dlpack")(made.object) : made.object;
  }

  static nb::object package_of(nb::handle array) {
    const nb::object name = array.type().attr("__module__").attr("partition")(".")[0];
    return nb::module_::import_("sys").attr("modules").attr("get")(name);
  }

 protected:
  /// Where the producer puts its work now, if that can be known.
  [[nodiscard]] virtual std::optional<Stream> current_stream(rudajit_place /*place*/) const { return std::nullopt; }

  /// The call's stream, once it has met an array of this producer's.
  Stream join(rudajit_place place, Ordering& ordering) const {
    const std::optional<Stream> own = current_stream(place);
    if (!ordering.stream) ordering.stream = own.value_or(Stream{});
    ordering.waits |= !own || own->handle != ordering.stream->handle;
    return *ordering.stream;
  }

 private:
  static nb::object export_from(nb::handle array, nb::handle stream) {
    try {
      return array.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 3));
    } catch (const nb::python_error& error) {
      // The array API standard's way to meet a producer from before DLPack 1.0.
      if (!error.matches(PyExc_TypeError)) throw;
      return array.attr("__dlpack__")("stream"_a = stream);
    }
  }
};

class CupyFramework final : public DlpackFramework {
 public:
  /// All of CuPy's arrays are writable, although the export of its older versions cannot say so.
  Array take(const char* name, nb::handle array, Access /*access*/, Ordering& ordering) const override {
    return DlpackFramework::take(name, array, Access::read, ordering);
  }

  Array make(DType dtype, std::span<const std::int64_t> shape, Device device, Ordering& ordering) const override {
    const nb::object context = cupy_.attr("cuda").attr("Device")(device.cuda_ordinal());
    context.attr("__enter__")();
    const auto leave = [&](void* /*unused*/) { context.attr("__exit__")(nb::none(), nb::none(), nb::none()); };
    const std::shared_ptr<void> at_end(nullptr, leave);
    return take("out", cupy_.attr("empty")(tuple_of(shape), name_of(dtype)), Access::write, ordering);
  }

  [[nodiscard]] nb::object finish(const Array& made, nb::handle /*like*/) const override { return made.object; }

 private:
  [[nodiscard]] std::optional<Stream> current_stream(rudajit_place place) const override {
    const nb::object stream = cupy_.attr("cuda").attr("get_current_stream")(place.id);
    return Stream{std::bit_cast<void*>(nb::cast<std::uintptr_t>(stream.attr("ptr")))};
  }

  nb::object cupy_ = nb::module_::import_("cupy");
};

/// A producer with DLPack's table of C functions, which needs no call into Python, and gives its stream and allocator.
class ExchangeFramework : public DlpackFramework {
 public:
  explicit ExchangeFramework(const ExchangeApi& api) : api_(api) {}

  Array take(const char* name, nb::handle array, Access access, Ordering& ordering) const override {
    rudajit_tensor tensor;
    if (api_.view_of_object(array.ptr(), &tensor) != 0) refuse_export(name);
    if (on_gpu(tensor.device) && join(tensor.device, ordering).handle != stream_at(tensor.device).handle) {
      return DlpackFramework::take(name, array, access, ordering);
    }
    return {array, {}, tensor, name};
  }

  Array make(DType dtype, std::span<const std::int64_t> shape, Device device, Ordering& /*ordering*/) const override {
    rudajit_tensor tensor = contiguous(nullptr, dtype, shape, device);
    ManagedTensor* managed = nullptr;
    std::string reason;
    const auto keep = [](void* text, const char* /*kind*/, const char* message) {
      *static_cast<std::string*>(text) = message;
    };
    if (api_.allocate(&tensor, &managed, &reason, keep) != 0) {
      PyErr_SetObject(PyExc_MemoryError, decode(reason).ptr());
      nb::raise_python_error();
    }
    tensor.data = managed->tensor.data;
    tensor.byte_offset = managed->tensor.byte_offset;
    void* object = nullptr;
    if (api_.managed_to_object(managed, &object) != 0) nb::raise_python_error();
    Array made(nb::steal(static_cast<PyObject*>(object)), {}, tensor, "out");
    prefer_huge_pages(made);
    return made;
  }

  [[nodiscard]] nb::object finish(const Array& made, nb::handle /*like*/) const override { return made.object; }

 private:
  [[nodiscard]] Stream stream_at(rudajit_place place) const {
    Stream stream;
    if (api_.current_stream(place.type, place.id, &stream.handle) != 0) nb::raise_python_error();
    return stream;
  }

  [[nodiscard]] std::optional<Stream> current_stream(rudajit_place place) const override { return stream_at(place); }

  [[noreturn]] static void refuse_export(const char* name) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError, "%s has no plain memory on a CPU or a CUDA device", name);
  }

  const ExchangeApi& api_;
};

/// PyTorch's table exports a tensor's memory as it lies, whatever else the tensor stands for.
class TorchFramework final : public ExchangeFramework {
 public:
  using ExchangeFramework::ExchangeFramework;

  Array take(const char* name, nb::handle array, Access access, Ordering& ordering) const override {
    if (nb::getattr(array, requires_grad_).is(Py_True) && torch_.attr("is_grad_enabled")().is(Py_True)) {
      throw ArgumentError(std::string(name) +
                          " requires a gradient, which this call would drop. Use rudajit.torch, or detach it");
    }
    Array taken = ExchangeFramework::take(name, array, access, ordering);
    const bool lazy = (may_be_imaginary_part(taken.view) && array.attr("is_neg")().is(Py_True)) ||
                      (is_complex(taken.view.dtype) && array.attr("is_conj")().is(Py_True));
    if (lazy && access == Access::write) refuse_read_only(name);
    if (lazy)
      taken = ExchangeFramework::take(name, array.attr("resolve_conj")().attr("resolve_neg")(), access, ordering);
    return taken;
  }

 private:
  /// Asking costs a fifth of a small call, and only the imaginary part of a conjugate view is negated lazily.
  static bool may_be_imaginary_part(const TensorView& view) {
    for (int axis = 0; axis < view.rank; ++axis) {
      if (view.shape[axis] > 1 && view.strides[axis] % 2 != 0) return false;
    }
    return view.dtype <= DType::float64;
  }

  nb::object torch_ = nb::module_::import_("torch");
  nb::object requires_grad_ = nb::steal(PyUnicode_InternFromString("requires_grad"));
};

const Framework& dlpack_framework() {
  static const DlpackFramework framework;
  return framework;
}

const ExchangeApi* exchange_api(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (api != nullptr && api->version.major != 1) api = api->older;
  return api != nullptr && api->view_of_object != nullptr ? api : nullptr;
}

/// Never destroyed, as the interpreter may be gone by then.
const Framework* find_framework(const char* name, nb::handle array) {
  if (is_instance(array, "numpy.ma", "MaskedArray")) {
    throw TypeError(std::string(name) + " is a masked array, whose mask would be lost; give its filled()");
  }
  if (is_numpy(array)) return &numpy_framework();
  if (const ExchangeApi* api = exchange_api(array.type())) {
    if (is_instance(array, "torch", "Tensor")) return new TorchFramework(*api);
    return new ExchangeFramework(*api);
  }
  if (is_instance(array, "cupy", "ndarray")) return new CupyFramework;
  if (nb::hasattr(array, "__dlpack__") && nb::hasattr(array, "__dlpack_device__")) return &dlpack_framework();
  throw TypeError(std::string(name) + " is of type " + nb::type_name(array.type()).c_str() +
                  "; it must be an array of NumPy, PyTorch, CuPy, JAX or another DLPack producer");
}

}  // namespace

Array::Array(nb::handle object, nb::object owner, const rudajit_tensor& tensor, const char* name)
    : object(nb::borrow(object)), owner(std::move(owner)), place(tensor.device), view(view_of(tensor, name)) {}

const Framework& Framework::of(const char* name, nb::handle array) {
  // The GIL guards it.
  static auto& by_type = *new std::unordered_map<PyObject*, const Framework*>;
  const nb::handle type = array.type();
  if (const auto known = by_type.find(type.ptr()); known != by_type.end()) return *known->second;
  const Framework* framework = find_framework(name, array);
  by_type.emplace(type.inc_ref().ptr(), framework);
  return *framework;
}

const Framework& Framework::default_for(Device device) {
  return device.cuda_ordinal() < 0 ? numpy_framework() : dlpack_framework();
}

bool is_instance(nb::handle array, const char* package, const char* type) {
  const nb::object module = nb::module_::import_("sys").attr("modules").attr("get")(package);
  return !module.is_none() && nb::isinstance(array, module.attr(type));
}

void prefer_huge_pages(const Array& array) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const std::size_t bytes = bytes_in(array.view.dtype, shape_of(array.view));
  if (array.place.type != RUDAJIT_CPU || bytes < 2 * huge_page) return;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(array.view.data) % huge_page;
  madvise(static_cast<std::byte*>(array.view.data) + lead, (bytes - lead) / huge_page * huge_page, MADV_HUGEPAGE);
}

void refuse_read_only(const char* name) {
  throw ArgumentError(std::string(name) + " is read-only; the call writes to it");
}

std::size_t bytes_in(DType dtype, std::span<const std::int64_t> shape) {
  std::int64_t bytes = size_of(dtype);
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) throw std::bad_alloc();
  }
  return bytes;
}

nb::tuple tuple_of(std::span<const std::int64_t> sizes) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(sizes)));
  for (Py_ssize_t axis = 0; const std::int64_t size : sizes)
    PyTuple_SetItem(tuple.ptr(), axis++, PyLong_FromLongLong(size));
  return tuple;
}

}  // namespace rudajit::python
