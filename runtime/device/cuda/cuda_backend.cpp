#include "runtime/device/cuda/cuda_backend.hpp"

#include <array>

#include "rudajit/error.hpp"
#include "runtime/binaries.hpp"
#include "runtime/device/cuda/context.hpp"
#include "runtime/device/cuda/graph.hpp"
#include "runtime/device/cuda/scratch_pool.hpp"
#include "runtime/device/cuda/stream_statuses.hpp"
#include "runtime/device/launch_limits.hpp"
#include "runtime/user/registry.hpp"

namespace rudajit {
namespace {

constexpr int oldest_sm = 75;

struct LoadedFunction {
  CUfunction handle = nullptr;
  KernelLimits limits;
  const Signature* signature = nullptr;
};

Context primary_context(const Driver& driver, CUdevice device) {
  if (const Target target = driver.target_of(device); target.sm < oldest_sm) {
    throw Error("this GPU is " + target.name() + ", but rudajit needs " + Target{.sm = oldest_sm}.name() + " or later");
  }
  CUcontext handle = nullptr;
  driver.retain_primary_context(&handle, device);
  return {.driver = &driver, .handle = handle};
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(Driver& driver, int ordinal)
      : driver_(driver),
        ordinal_(ordinal),
        device_(driver.device_at(ordinal)),
        target_(driver.target_of(device_)),
        capacity_{.processors = driver.attribute(device_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)},
        context_(primary_context(driver, device_)),
        scratch_(context_),
        statuses_(context_) {}

  [[nodiscard]] std::string name() const override { return "cuda:" + std::to_string(ordinal_); }
  [[nodiscard]] int cuda_ordinal() const override { return ordinal_; }

  [[nodiscard]] std::string model() const override {
    std::array<char, 256> name{};
    driver_.get_device_name(name.data(), name.size() - 1, device_);
    return name.data();
  }

  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] Capacity capacity() const override { return capacity_; }

  Buffer allocate(std::size_t bytes) override {
    scratch_.free_abandoned();
    return context_.allocate(bytes);
  }

  void upload(void* to, std::span<const std::byte> from, Stream stream) override {
    const CurrentContext current(context_);
    refuse_capture(stream, "upload");
    if (!from.empty()) driver_.copy_to_device(address_of(to), from.data(), from.size(), handle_of(stream));
    driver_.synchronize_stream(handle_of(stream));
  }

  void download(std::span<std::byte> to, const void* from, Stream stream) override {
    const CurrentContext current(context_);
    refuse_capture(stream, "download");
    if (!to.empty()) driver_.copy_to_host(to.data(), address_of(from), to.size(), handle_of(stream));
    driver_.synchronize_stream(handle_of(stream));
  }

  std::shared_ptr<const Stream> create_stream() override {
    const CurrentContext current(context_);
    CUstream handle = nullptr;
    driver_.create_stream(&handle, CU_STREAM_NON_BLOCKING);
    return {new Stream{handle}, [context = context_](const Stream* stream) {
              context.clean_up([&] { context.driver->destroy_stream(handle_of(*stream)); });
              delete stream;
            }};
  }

  void synchronize(Stream stream) override {
    const CurrentContext current(context_);
    driver_.synchronize_stream(handle_of(stream));
    scratch_.free_abandoned();
  }

  double time(const std::function<void(Stream)>& work) override {
    const CurrentContext current(context_);
    // The work's inputs may still be in the making on the default stream, which ours does not wait for.
    synchronize({});
    const auto stream = create_stream();
    return time_in_graph(driver_, handle_of(*stream), [&] { work(*stream); });
  }

  void* take_scratch(std::size_t bytes, Stream stream) override {
    const CurrentContext current(context_);
    return scratch_.take(bytes, handle_of(stream));
  }

  void return_scratch(void* memory, Stream /*stream*/) noexcept override { scratch_.give_back(memory); }

  Status stream_status(Stream stream) override {
    const CurrentContext current(context_);
    return statuses_.of(handle_of(stream));
  }

  bool take_stream_status(Stream stream) override {
    const CurrentContext current(context_);
    return statuses_.take(handle_of(stream));
  }

  const Signature& signature(const Variant& variant, Stream stream) override {
    const auto load = [&] {
      const CurrentContext current(context_);
      return load_function(variant, stream);
    };
    return *functions_.find_or_load(variant, load).signature;
  }

  void launch(const Launch& launch, const void* arguments, Stream stream) override {
    const CurrentContext current(context_);
    const LoadedFunction& function =
        functions_.find_or_load(launch.variant, [&] { return load_function(launch.variant, stream); });
    check_gpu_launch(launch, function.limits);
    if (is_empty(launch)) return;
    try {
      enqueue(function.handle, launch, arguments, stream);
    } catch (const Error& error) {
      throw Error("cannot launch " + launch.variant.describe() + ": " + error.what());
    }
  }

 private:
  void refuse_capture(Stream stream, const std::string& action) const {
    if (capture_on(driver_, handle_of(stream)).active) {
      throw Error("cannot " + action + " while the stream is being captured in a graph");
    }
  }

  [[nodiscard]] Driver::LoadedKernel load_kernel(const Variant& variant) const {
    const Binary cubin = obtain_binary(variant, driver_.cuda_major());
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    driver_.load_library(&library, cubin.code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    const bool is_users = variant.kernel->user != nullptr;
    driver_.get_kernel(&kernel, library, (is_users ? cubin.symbol : variant.entry_point()).c_str());
    return {kernel, is_users ? signature_in(cubin.code) : Signature{}};
  }

  LoadedFunction load_function(const Variant& variant, Stream stream) {
    check_gpu_target(variant, target_);
    refuse_capture(stream, "load " + variant.describe() + " (make the same call once before the capture)");
    LoadedFunction function;
    KernelLimits& limits = function.limits;
    const auto& kernel = driver_.kernels.find_or_load(variant, [&] { return load_kernel(variant); });
    function.signature = &kernel.signature;
    driver_.get_function(&function.handle, kernel.handle);
    driver_.get_function_attribute(&limits.max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.handle);
    driver_.get_function_attribute(&limits.static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.handle);
    // This only lifts a limit: a launch takes as much as it asks for.
    const int most_shared = driver_.attribute(device_, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    driver_.set_function_attribute(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   most_shared - limits.static_shared_bytes);
    return function;
  }

  void enqueue(CUfunction function, const Launch& launch, const void* arguments, Stream stream) const {
    CUlaunchAttribute overlap{};
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{
        .gridDimX = launch.grid[0],
        .gridDimY = launch.grid[1],
        .gridDimZ = launch.grid[2],
        .blockDimX = static_cast<unsigned>(launch.threads / (launch.block_yz[0] * launch.block_yz[1])),
        .blockDimY = static_cast<unsigned>(launch.block_yz[0]),
        .blockDimZ = static_cast<unsigned>(launch.block_yz[1]),
        .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
        .hStream = handle_of(stream),
        .attrs = starts_early(launch) ? &overlap : nullptr,
        .numAttrs = starts_early(launch) ? 1U : 0U};
    void* parameter = const_cast<void*>(arguments);
    driver_.launch(&config, function, launch.parameters != nullptr ? launch.parameters : &parameter, nullptr);
  }

  Driver& driver_;
  int ordinal_;
  CUdevice device_;
  Target target_;
  Capacity capacity_;
  Context context_;
  ScratchPool scratch_;
  StreamStatuses statuses_;
  VariantTable<LoadedFunction> functions_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(Driver& driver, int ordinal) {
  return std::make_unique<CudaBackend>(driver, ordinal);
}

}  // namespace rudajit
