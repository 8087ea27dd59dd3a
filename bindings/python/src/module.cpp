// The module: errors, settings, and the definitions of the other files.
#include <cstring>

#include "binding.hpp"
#include "call.hpp"
#include "options.hpp"
#include "rudajit/dlpack.hpp"
#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "rudajit/version.hpp"

namespace rudajit::python {
namespace {

thread_local std::optional<Device> own_simulator;

std::vector<void (*)(nb::module_&)>& definitions() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

void raise(PyObject* type, const Error& error) {
  const char* text = error.what();
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text, std::strlen(text), "backslashreplace"));
  if (message.is_valid()) PyErr_SetObject(type, message.ptr());
}

void define_errors(nb::module_& module) {
  static PyObject* const error_type =
      PyErr_NewExceptionWithDoc("rudajit._core.Error", "A bad file, device or cache.", PyExc_RuntimeError, nullptr);
  static PyObject* const compile_error_type = PyErr_NewExceptionWithDoc(
      "rudajit._core.CompileError", "Kernel source, or an expression, that does not compile.", error_type, nullptr);
  module.attr("Error") = nb::handle(error_type);
  module.attr("CompileError") = nb::handle(compile_error_type);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*unused*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const TypeError& error) {
      raise(PyExc_TypeError, error);
    } catch (const ArgumentError& error) {
      raise(PyExc_ValueError, error);
    } catch (const IndexError& error) {
      raise(PyExc_IndexError, error);
    } catch (const CompileError& error) {
      raise(compile_error_type, error);
    } catch (const Error& error) {
      raise(error_type, error);
    }
  });
}

nb::typed<nb::dict, nb::str, int> counts() {
  const Stats now = stats();
  nb::dict result;
  result["compiled"] = now.compiled;
  result["disk_hits"] = now.disk_hits;
  result["memory_hits"] = now.memory_hits;
  return result;
}

void synchronize(nb::handle device, Option<std::optional<std::uintptr_t>> given_stream) {
  const std::optional<std::uintptr_t> stream = given_stream.named("stream");
  auto [where, queue] = last_launch();
  if (!device.is_none() && device_of(device) != where) {
    where = device_of(device);
    queue = {};
  }
  if (stream) queue.handle = std::bit_cast<void*>(*stream);
  released([&where = where, &queue = queue] { where.synchronize(queue); });
}

std::optional<std::string> swap_simulator(const std::optional<std::string>& name) {
  const auto before = std::exchange(own_simulator, name ? std::optional(Device::open(*name)) : std::nullopt);
  return before ? std::optional(before->name()) : std::nullopt;
}

void define_module(nb::module_& module) {
  module.attr("_version") = version();
  define_errors(module);
  module.def("stats", counts, "Counts of kernel variants since the process started: compiled, disk_hits, memory_hits.");
  module.def("synchronize", synchronize, "device"_a = nb::none(), "stream"_a = nb::none(),
             "Waits for a GPU's stream, by default the one that this thread used last.\n\n"
             "Raises IndexError if a kernel on it has met a bad index.");
  module.def(
      "set_cache_dir", [](Option<std::filesystem::path> path) { set_cache_dir(path.named("path")); }, "path"_a,
      "Takes the place of RUDAJIT_CACHE_DIR.");
  module.def("cpu_threads", cpu_threads, "The threads that a call on the CPU uses.");
  module.def(
      "set_cpu_threads", [](Option<int> count) { set_cpu_threads(count.named("count")); }, "count"_a,
      "Takes the place of RUDAJIT_THREADS.");
  module.def(
      "_prefer_huge_pages",
      [](nb::handle array) {
        Ordering ordering;
        prefer_huge_pages(Framework::of("array", array).take("array", array, Access::write, ordering));
      },
      "array"_a);
  module.def("_swap_simulator", swap_simulator, "name"_a.none());
  for (const auto define : definitions()) define(module);
}

}  // namespace

Definitions::Definitions(void (*define)(nb::module_&)) { definitions().push_back(define); }

void refuse_type(const char* name, nb::handle given, std::string_view fits) {
  PyErr_Clear();
  const nb::str shown(nb::module_::import_("reprlib").attr("repr")(given));
  throw TypeError(std::string(name) + " is " + shown.c_str() + ", of type " + nb::inst_name(given).c_str() +
                  "; it must be " + std::string(fits));
}

DType dtype_of(nb::handle given) {
  if (nb::isinstance<nb::str>(given)) return dtype_named(nb::cast<std::string_view>(given));
  const auto text = nb::cast<std::string>(nb::str(given));
  if (constexpr std::string_view prefix = "torch."; text.starts_with(prefix))
    return dtype_named(text.substr(prefix.size()));
  return dtype_of(nb::module_::import_("numpy").attr("dtype")(given).attr("name"));
}

Device host_device() { return own_simulator ? *own_simulator : device_at({RUDAJIT_CPU, 0}); }

Device device_of(nb::handle given) {
  const auto name = nb::cast<std::string>(nb::str(given));
  return name == "cpu" ? host_device() : released([&] { return Device::open(name); });
}

nb::str decode(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(std::to_address(bytes.begin()), std::ssize(bytes), "surrogateescape");
  if (text == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(text);
}

std::string encode(const nb::str& text) {
  const nb::bytes bytes(text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

}  // namespace rudajit::python

NB_MODULE(_core, module) { rudajit::python::define_module(module); }
