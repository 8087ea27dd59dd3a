// What ggml loads: the registry entry, its one device, and that device's backends.

#include <exception>
#include <string>
#include <string_view>

#include "buffer.hpp"
#include "ggml_api.hpp"
#include "nodes.hpp"
#include "rudajit/device.hpp"

namespace rudajit::ggml {
namespace {

constexpr const char* fitting_version = "1.0.0";
static_assert(GGML_BACKEND_API_VERSION == 3, "these are not the headers of ggml 1.0.0");

/// Many commits of llama.cpp share one version of ggml, so what is compiled in from the headers is checked too.
/// Empty for a ggml that fits.
std::string misfit() {
  if (std::string_view(ggml_version()) != fitting_version)
    return std::string("this program has ggml ") + ggml_version();
  const bool same = &ggml_backend_buft_alloc_buffer_n != nullptr && &ggml_prec_get_src != nullptr &&
                    ggml_op_name(GGML_OP_MUL_MAT_ID) == std::string_view("MUL_MAT_ID") &&
                    ggml_op_name(GGML_OP_TRANSPOSE) == std::string_view("TRANSPOSE");
  return same ? "" : "this program's ggml has that number, but another interface";
}

struct Stream {
  ggml_backend backend{};
  int threads = 0;  ///< 0 until the program says
};

Stream& stream_of(ggml_backend_t backend) { return *static_cast<Stream*>(backend->context); }

ggml_status compute_graph(ggml_backend_t backend, ggml_cgraph* graph) {
  try {
    if (const int threads = stream_of(backend).threads; threads > 0) set_cpu_threads(threads);
    for (const ggml_tensor* node : std::span(graph->nodes, graph->n_nodes)) {
      if ((node->flags & GGML_TENSOR_FLAG_COMPUTE) != 0) compute(*node);
    }
    return GGML_STATUS_SUCCESS;
  } catch (const std::exception& error) {
    GGML_LOG_ERROR("rudajit: %s\n", error.what());
    return GGML_STATUS_FAILED;
  }
}

ggml_backend_t make_backend(ggml_backend_dev_t device, const char* /*parameters*/) {
  static ggml_guid guid{0x5e, 0x1b, 0xc7, 0x42, 0x90, 0xad, 0x4f, 0x36, 0xb8, 0x0d, 0x73, 0xe2, 0x19, 0x6a, 0xf4, 0x8c};
  ggml_backend_i functions{};
  functions.get_name = [](ggml_backend_t) { return backend_name; };
  functions.free = [](ggml_backend_t backend) { delete &stream_of(backend); };
  functions.graph_compute = compute_graph;
  auto* stream = new Stream;
  stream->backend = {&guid, functions, device, stream};
  return &stream->backend;
}

void describe(ggml_backend_dev_t device, ggml_backend_dev_props* properties) {
  *properties = {};
  properties->name = ggml_backend_dev_name(device);
  properties->description = ggml_backend_dev_description(device);
  properties->type = ggml_backend_dev_type(device);
  properties->caps.mmap_support = true;
}

void set_threads(ggml_backend_t backend, int threads) { stream_of(backend).threads = threads; }

ggml_backend_reg_t registry_entry() {
  static ggml_backend_reg entry{.api_version = GGML_BACKEND_API_VERSION,
                                .iface = {.get_name = [](ggml_backend_reg_t) { return backend_name; },
                                          .get_device_count = [](ggml_backend_reg_t) -> size_t { return 1; },
                                          .get_device = [](ggml_backend_reg_t, size_t) { return device(); },
                                          .get_proc_address = [](ggml_backend_reg_t, const char* name) -> void* {
                                            const bool is_threads =
                                                name == std::string_view("ggml_backend_set_n_threads");
                                            return is_threads ? reinterpret_cast<void*>(set_threads) : nullptr;
                                          }},
                                .context = nullptr};
  return &entry;
}

ggml_backend_device make_device() {
  ggml_backend_device_i functions{};
  functions.get_name = [](ggml_backend_dev_t) { return backend_name; };
  functions.get_description = [](ggml_backend_dev_t) { return "rudajit"; };
  functions.get_memory = [](ggml_backend_dev_t, size_t* free, size_t* total) { *free = *total = 0; };
  functions.get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_ACCEL; };
  functions.get_props = describe;
  functions.init_backend = make_backend;
  functions.get_buffer_type = [](ggml_backend_dev_t) { return buffer_type(); };
  functions.supports_op = [](ggml_backend_dev_t, const ggml_tensor* node) { return claims(*node); };
  functions.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
    return is_ours(type) || ggml_backend_buft_is_host(type);
  };
  return {functions, registry_entry(), nullptr};
}

}  // namespace

ggml_backend_dev_t device() {
  static ggml_backend_device device = make_device();
  return &device;
}

}  // namespace rudajit::ggml

extern "C" __attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init() {
  const std::string misfit = rudajit::ggml::misfit();
  if (misfit.empty()) return rudajit::ggml::registry_entry();
  GGML_LOG_ERROR("rudajit: this backend needs ggml %s, as in llama-cpp-python 0.3.38; %s\n",
                 rudajit::ggml::fitting_version, misfit.c_str());
  return nullptr;
}
