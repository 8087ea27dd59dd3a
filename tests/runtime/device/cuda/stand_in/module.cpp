#include "module.hpp"

#include <cudaTypedefs.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

struct CUctx_st {};
struct CUevent_st {};
struct CUlib_st {};

struct CUfunc_st {
  std::string name;
  int max_dynamic_shared = 48 * 1024;
};

struct CUuserObject_st {
  std::shared_ptr<void> callers_reference;
};

struct CUgraph_st {
  std::vector<std::shared_ptr<void>> user_objects;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  unsigned long long id = 0;
  cuuint64_t capture = 0;
  CUgraph graph = nullptr;
  bool invalidated = false;
};

namespace rudajit::test {
namespace {

constexpr int most_shared = 227 * 1024;

std::mutex mutex;
StandIn state;
std::array<CUctx_st, 2> primary_contexts;
std::deque<CUfunc_st> functions;
std::deque<std::string> kernels;
std::deque<std::vector<std::byte>> host_memory;
std::deque<CUuserObject_st> user_objects;
CUlib_st library;
CUevent_st event;
CUstream_st legacy_stream;
CUstream capturing = nullptr;
unsigned long long last_id = 0;

thread_local std::vector<CUcontext> context_stack;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
thread_local CUstream_st per_thread_stream{.id = ++last_id};

CUstream_st& resolve(CUstream stream) {
  if (stream == CU_STREAM_PER_THREAD) return per_thread_stream;
  return stream == nullptr || stream == CU_STREAM_LEGACY ? legacy_stream : *stream;
}

CUresult spoil_capture() {
  capturing->invalidated = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

bool unsafe_now() { return capturing != nullptr && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED; }

template <class T, class Value>
CUresult answer(T* place, const Value& value) {
  if (place != nullptr) *place = value;
  return CUDA_SUCCESS;
}

void* host_address(CUdeviceptr address) { return reinterpret_cast<void*>(address); }  // NOLINT(*-no-int-to-ptr)

CUresult allocate(CUdeviceptr* address, std::size_t bytes) {
  if (unsafe_now()) return spoil_capture();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  std::vector<std::byte> memory(bytes);
  *address = reinterpret_cast<CUdeviceptr>(memory.data());
  state.memory[*address] = std::move(memory);
  return CUDA_SUCCESS;
}

CUresult device_attribute(int* value, CUdevice_attribute which, CUdevice device) {
  const std::map<CUdevice_attribute, int> values{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, state.sms[device] / 10},
                                                 {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, state.sms[device] % 10},
                                                 {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 7},
                                                 {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, most_shared}};
  return values.contains(which) ? answer(value, values.at(which)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult launch(const CUlaunchConfig* config, CUfunction function, void** parameters, void** /*extra*/) {
  if (static_cast<int>(config->sharedMemBytes) > function->max_dynamic_shared) return CUDA_ERROR_INVALID_VALUE;
  if (config->gridDimX == 0) return CUDA_ERROR_INVALID_VALUE;
  if (!state.records) return CUDA_SUCCESS;
  state.launches.push_back({.kernel = function->name,
                            .config = *config,
                            .attributes = {config->attrs, config->attrs + config->numAttrs},
                            .first_argument_word = *static_cast<void**>(parameters[0]),
                            .context = context_stack.back()});
  return CUDA_SUCCESS;
}

CUresult capture_info(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                      const CUgraphNode** /*dependencies*/, std::size_t* /*count*/) {
  const CUstream_st& stream = resolve(handle);
  if (stream.graph == nullptr) return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
  answer(id, stream.capture);
  answer(graph, stream.graph);
  return answer(status, stream.invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

CUresult begin_capture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  capturing = &resolve(stream);
  *capturing = {.id = capturing->id, .capture = ++last_id, .graph = new CUgraph_st};
  ++state.live_graphs;
  return CUDA_SUCCESS;
}

template <class Graph>
CUresult destroy_graph(Graph* graph) {
  delete graph;
  --state.live_graphs;
  return CUDA_SUCCESS;
}

CUresult end_capture(CUstream /*stream*/, CUgraph* graph) {
  CUstream_st& stream = *std::exchange(capturing, nullptr);
  *graph = std::exchange(stream.graph, nullptr);
  if (!stream.invalidated) return CUDA_SUCCESS;
  destroy_graph(std::exchange(*graph, nullptr));
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

struct Symbol {
  int first_version;  ///< older requests would get another ABI
  int next_version;   ///< and so would those from here on
  void* address;
};

std::map<std::string, Symbol> symbols;

enum Needs : bool { nothing, a_context };

/// Each body has a type of its own, and so its own copy of the statics.
template <class... Arguments, class Body>
void define(CUresult (* /*signature*/)(Arguments...), const char* name, int first, int next, Needs needs, Body) {
  static const std::string own_name = name;
  static const Needs own_needs = needs;
  CUresult (*const function)(Arguments...) = [](Arguments... arguments) {
    if (!state.records) return Body{}(arguments...);
    const std::scoped_lock lock(mutex);
    ++state.calls[own_name];
    if (state.failures.contains(own_name)) return state.failures[own_name];
    if (own_needs == a_context && context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
    return Body{}(arguments...);
  };
  symbols[name] = {.first_version = first, .next_version = next, .address = reinterpret_cast<void*>(function)};
}

constexpr int current = 1 << 30;

#define DEFINE(name, first, next, needs, ...) define(PFN_##name##_v##first{}, #name, first, next, needs, __VA_ARGS__)

void define_devices_and_contexts() {
  DEFINE(cuInit, 2000, current, nothing,
         [](unsigned) { return state.sms.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; });
  DEFINE(cuGetErrorName, 6000, current, nothing, [](CUresult error, const char** name) {
    return answer(name, error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_OTHER");
  });
  DEFINE(cuGetErrorString, 6000, current, nothing, [](CUresult, const char** text) { return answer(text, "words"); });
  DEFINE(cuDeviceGetCount, 2000, current, nothing, [](int* count) { return answer(count, state.sms.size()); });
  DEFINE(cuDeviceGet, 2000, current, nothing, [](CUdevice* device, int ordinal) { return answer(device, ordinal); });
  DEFINE(cuDeviceGetName, 2000, current, nothing, [](char* name, int size, CUdevice) {
    std::strncpy(name, "Stand-in", size);
    return CUDA_SUCCESS;
  });
  DEFINE(cuDeviceGetAttribute, 2000, current, nothing, [](auto... all) { return device_attribute(all...); });
  DEFINE(cuDevicePrimaryCtxRetain, 7000, current, nothing,
         [](CUcontext* context, CUdevice device) { return answer(context, &primary_contexts.at(device)); });
  DEFINE(cuCtxGetCurrent, 4000, current, nothing,
         [](CUcontext* context) { return answer(context, context_stack.empty() ? nullptr : context_stack.back()); });
  DEFINE(cuCtxSetCurrent, 4000, current, nothing, [](CUcontext context) {
    if (!context_stack.empty()) context_stack.pop_back();
    context_stack.push_back(context);
    return CUDA_SUCCESS;
  });
  DEFINE(cuCtxPushCurrent, 4000, current, nothing,
         [](CUcontext context) { return answer(&context_stack.emplace_back(), context); });
  DEFINE(cuCtxPopCurrent, 4000, current, a_context, [](CUcontext* context) {
    answer(context, context_stack.back());
    context_stack.pop_back();
    return CUDA_SUCCESS;
  });
}

void define_memory_and_streams() {
  DEFINE(cuMemAlloc, 3020, current, a_context, [](auto... all) { return allocate(all...); });
  DEFINE(cuMemHostAlloc, 2020, current, a_context, [](void** memory, std::size_t bytes, unsigned) {
    if (unsafe_now()) return spoil_capture();
    return answer(memory, host_memory.emplace_back(bytes, std::byte{0xff}).data());
  });
  DEFINE(cuMemFree, 3020, current, a_context, [](CUdeviceptr address) {
    if (unsafe_now()) return spoil_capture();
    return state.memory.erase(address) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
  DEFINE(cuMemcpyHtoDAsync, 3020, current, a_context, [](CUdeviceptr to, const void* from, std::size_t size, CUstream) {
    std::memcpy(host_address(to), from, size);
    return CUDA_SUCCESS;
  });
  DEFINE(cuMemcpyDtoHAsync, 3020, current, a_context, [](void* to, CUdeviceptr from, std::size_t size, CUstream) {
    std::memcpy(to, host_address(from), size);
    return CUDA_SUCCESS;
  });
  DEFINE(cuStreamCreate, 2000, current, a_context, [](CUstream* stream, unsigned) {
    ++state.live_streams;
    return answer(stream, new CUstream_st{.id = ++last_id});
  });
  DEFINE(cuStreamDestroy, 4000, current, a_context, [](CUstream stream) {
    --state.live_streams;
    delete stream;
    return CUDA_SUCCESS;
  });
  DEFINE(cuStreamSynchronize, 2000, current, a_context,
         [](CUstream stream) { return &resolve(stream) == capturing ? spoil_capture() : CUDA_SUCCESS; });
  DEFINE(cuStreamGetId, 12000, current, a_context, [](CUstream stream, unsigned long long* id) {
    return &resolve(stream) == capturing ? spoil_capture() : answer(id, resolve(stream).id);
  });
}

void define_kernels() {
  DEFINE(cuLibraryLoadData, 12000, current, nothing, [](CUlibrary* loaded, const void* code, auto...) {
    return std::memcmp(code, "\177ELF", 4) == 0 ? answer(loaded, &library) : CUDA_ERROR_INVALID_IMAGE;
  });
  DEFINE(cuLibraryGetKernel, 12000, current, nothing, [](CUkernel* kernel, CUlibrary, const char* name) {
    return answer(kernel, reinterpret_cast<CUkernel>(&kernels.emplace_back(name)));
  });
  DEFINE(cuKernelGetFunction, 12000, current, a_context, [](CUfunction* function, CUkernel kernel) {
    return answer(function, &functions.emplace_back(CUfunc_st{.name = *reinterpret_cast<std::string*>(kernel)}));
  });
  DEFINE(cuFuncGetAttribute, 2020, current, a_context, [](int* value, CUfunction_attribute which, CUfunction) {
    return answer(value, which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? state.static_shared : state.most_threads);
  });
  DEFINE(cuFuncSetAttribute, 9000, current, a_context, [](CUfunction function, CUfunction_attribute which, int value) {
    const bool valid =
        which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value + state.static_shared <= most_shared;
    return valid ? answer(&function->max_dynamic_shared, value) : CUDA_ERROR_INVALID_VALUE;
  });
  DEFINE(cuLaunchKernelEx, 11060, current, a_context, [](auto... all) { return launch(all...); });
}

void define_graphs() {
  DEFINE(cuStreamBeginCapture, 10010, current, a_context, [](auto... all) { return begin_capture(all...); });
  DEFINE(cuStreamEndCapture, 10000, current, a_context, [](auto... all) { return end_capture(all...); });
  DEFINE(cuStreamGetCaptureInfo, 11030, 12030, a_context, [](auto... all) { return capture_info(all...); });
  DEFINE(cuThreadExchangeStreamCaptureMode, 10010, current, nothing,
         [](CUstreamCaptureMode* mode) { return answer(mode, std::exchange(capture_mode, *mode)); });
  DEFINE(cuUserObjectCreate, 11030, current, nothing, [](CUuserObject* object, void* data, CUhostFn destroy, auto...) {
    return answer(object, &user_objects.emplace_back(CUuserObject_st{.callers_reference = {data, destroy}}));
  });
  DEFINE(cuUserObjectRelease, 11030, current, nothing,
         [](CUuserObject object, unsigned) { return answer(&object->callers_reference, nullptr); });
  DEFINE(cuGraphRetainUserObject, 11030, current, nothing, [](CUgraph graph, CUuserObject object, auto...) {
    return answer(&graph->user_objects.emplace_back(), object->callers_reference);
  });
  DEFINE(cuGraphInstantiateWithFlags, 11040, current, a_context, [](CUgraphExec* instance, CUgraph graph, auto) {
    ++state.live_graphs;
    return answer(instance, new CUgraphExec_st{*graph});
  });
  DEFINE(cuGraphUpload, 11010, current, a_context, [](auto...) { return CUDA_SUCCESS; });
  DEFINE(cuGraphLaunch, 10000, current, a_context, [](auto...) { return CUDA_SUCCESS; });
  DEFINE(cuGraphDestroy, 10000, current, nothing, [](CUgraph graph) { return destroy_graph(graph); });
  DEFINE(cuGraphExecDestroy, 10000, current, nothing, [](CUgraphExec graph) { return destroy_graph(graph); });
  DEFINE(cuEventCreate, 2000, current, a_context, [](CUevent* made, unsigned) { return answer(made, &event); });
  DEFINE(cuEventDestroy, 4000, current, nothing, [](CUevent) { return CUDA_SUCCESS; });
  DEFINE(cuEventRecordWithFlags, 11010, current, a_context, [](CUevent, CUstream stream, unsigned flags) {
    const bool external = flags == CU_EVENT_RECORD_EXTERNAL;
    return external == (&resolve(stream) == capturing) ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
  });
  DEFINE(cuEventElapsedTime, 2000, 12080, nothing, [](float* ms, CUevent, CUevent) { return answer(ms, 250.F); });
}

StandIn* reset() {
  define_devices_and_contexts();
  define_memory_and_streams();
  define_kernels();
  define_graphs();
  context_stack.clear();
  state = {};
  return &state;
}

CUresult find_symbol(const char* name, void** address, int version, cuuint64_t flags) {
  if (version > state.version || flags != CU_GET_PROC_ADDRESS_LEGACY_STREAM) return CUDA_ERROR_INVALID_VALUE;
  const auto found = symbols.find(name);
  const bool fits = found != symbols.end() && name != state.lacking && version >= found->second.first_version &&
                    version < found->second.next_version;
  return answer(address, fits ? found->second.address : nullptr);
}

}  // namespace
}  // namespace rudajit::test

rudajit::test::StandIn* stand_in_reset() { return rudajit::test::reset(); }

CUstream stand_in_new_stream() { return new CUstream_st{.id = ++rudajit::test::last_id}; }
CUstream stand_in_last_stream() { return rudajit::test::state.launches.back().config.hStream; }
int stand_in_calls(const char* function) { return rudajit::test::state.calls[function]; }

CUresult cuDriverGetVersion(int* driverVersion) {
  // No test has set it up, so it stands for the system's driver, and gets real kernels.
  if (rudajit::test::symbols.empty()) {
    rudajit::test::StandIn& state = *stand_in_reset();
    state.most_threads = 1024;
    state.static_shared = 0;
    state.records = std::getenv("STAND_IN_RECORDS") != nullptr;
  }
  return rudajit::test::answer(driverVersion, rudajit::test::state.version);
}

CUresult cuGetProcAddress(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* /*symbolStatus*/) {
  return rudajit::test::find_symbol(symbol, pfn, cudaVersion, flags);
}
