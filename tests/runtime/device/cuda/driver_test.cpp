// The CUDA device against the stand-in driver.
#include <doctest/doctest.h>

#include <set>
#include <thread>

#include "runtime/device/cuda/cuda_backend.hpp"
#include "runtime/device/cuda/graph.hpp"
#include "runtime/device/cuda/scratch_pool.hpp"
#include "runtime/device/status_word.hpp"
#include "stand_in/module.hpp"
#include "support/kernels.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

constexpr std::size_t mib = 1 << 20;

std::string stand_in_path() { return build_folder() + "/lib/librudajit-stand-in-cuda.so"; }

StandIn& reset_stand_in() {
  return *SharedLibrary(stand_in_path()).function<decltype(stand_in_reset)>("stand_in_reset")();
}

struct Machine {
  void launch(const Launch& launch, Stream on = {}) { gpu->launch(launch, &arguments, on); }
  void* scratch(std::size_t bytes, Stream on) const { return Scratch(*gpu, bytes, on).data(); }
  [[nodiscard]] bool is_allocated(const void* memory) const { return cuda.memory.contains(address_of(memory)); }

  [[nodiscard]] CUcontext current_context() const {
    CUcontext context = nullptr;
    driver.get_context(&context);
    return context;
  }

  StandIn& cuda = reset_stand_in();
  Driver driver{stand_in_path()};
  std::unique_ptr<Backend> gpu = make_cuda_backend(driver, 0);
  Launch ramp = ramp_launch(gpu->target(), 1, 640);
  int target_value = 0;
  RampArguments arguments{.out = &target_value};
};

std::string error_of_opening(int ordinal = 0) {
  return error_of([&] {
    Driver driver(stand_in_path());
    make_cuda_backend(driver, ordinal);
  });
}

}  // namespace

TEST_CASE("a driver or GPU that cannot be used is named") {
  CHECK(error_of([] { Driver("/nowhere/libcuda.so.1"); }) == Holds{"no NVIDIA driver"});
  reset_stand_in().version = 11080;
  CHECK(error_of_opening() == Holds{"serves CUDA 11.8, but rudajit needs 12.0. Install NVIDIA's driver 525"});
  reset_stand_in().lacking = "cuLibraryLoadData";
  CHECK(error_of_opening() == Holds{"lacks cuLibraryLoadData"});
  reset_stand_in().sms = {};
  CHECK(error_of_opening() == Holds{"CUDA_ERROR_NO_DEVICE"});
  reset_stand_in().sms = {70};
  CHECK(error_of_opening() == Holds{"sm_70, but rudajit needs sm_75"});
  reset_stand_in();
  CHECK(error_of_opening(2) == Holds{"no cuda:2: the number of GPUs is 2"});
}

TEST_CASE("every function is asked for in a version that a CUDA 12.0 driver has, with the ABI that we call") {
  reset_stand_in().version = 12000;
  CHECK(error_of_opening() == "no error");
}

TEST_CASE_FIXTURE(Machine, "a GPU reports what the driver says") {
  CHECK(gpu->name() == "cuda:0");
  CHECK(gpu->model() == "Stand-in");
  CHECK(gpu->target().name() == "sm_90");
  CHECK(gpu->capacity().processors == 7);
}

TEST_CASE_FIXTURE(Machine, "the primary context becomes current, unless another one is") {
  CHECK(current_context() == nullptr);
  launch(ramp);
  CUcontext first = current_context();
  CHECK(cuda.launches.back().context == first);
  CHECK(cuda.calls["cuCtxPushCurrent"] == 0);

  const auto second = make_cuda_backend(driver, 1);
  second->launch(ramp_launch(second->target(), 1, 1), &arguments, {});
  CHECK(cuda.launches.back().context != first);
  CHECK(current_context() == first);
  cuda.failures["cuMemAlloc"] = CUDA_ERROR_OUT_OF_MEMORY;
  CHECK(error_of([&] { second->allocate(12345); }) == Holds{"cannot allocate 12345 bytes"});
  CHECK(current_context() == first);

  std::thread([&] { launch(ramp); }).join();
  CHECK(cuda.launches.back().context == first);
}

TEST_CASE_FIXTURE(Machine, "a GPU before sm_90 is not asked to overlap launches") {
  const auto older = make_cuda_backend(driver, 1);
  Launch overlapping = ramp_launch(older->target(), 1, 1);
  overlapping.overlaps = true;
  older->launch(overlapping, &arguments, {});
  CHECK(cuda.launches.at(0).attributes.empty());
}

TEST_CASE_FIXTURE(Machine, "a launch reaches the driver as it was planned") {
  const auto stream = gpu->create_stream();
  ramp.grid = {12, 3, 2};
  ramp.shared_bytes = 200'000;
  launch(ramp, *stream);
  const StandIn::Launched plain = cuda.launches.at(0);
  CHECK(plain.kernel == "rudajit_ramp");
  CHECK(std::array{plain.config.gridDimX, plain.config.gridDimY, plain.config.gridDimZ} == ramp.grid);
  CHECK(plain.config.blockDimX == 64);
  CHECK(plain.config.sharedMemBytes == 200'000);
  CHECK(plain.config.hStream == stream->handle);
  CHECK(plain.first_argument_word == &target_value);
  CHECK(plain.attributes.empty());

  ramp.overlaps = true;
  launch(ramp, *stream);
  const std::vector<CUlaunchAttribute>& attributes = cuda.launches.at(1).attributes;
  REQUIRE(attributes.size() == 1);
  CHECK(attributes[0].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  CHECK(attributes[0].value.programmaticStreamSerializationAllowed == 1);
  CHECK(cuda.calls["cuLibraryLoadData"] == 1);
  CHECK(cuda.calls["cuFuncSetAttribute"] == 1);
}

TEST_CASE_FIXTURE(Machine, "two GPUs of one kind share a loaded library") {
  cuda.sms = {90, 90};
  launch(ramp);
  make_cuda_backend(driver, 1)->launch(ramp, &arguments, {});
  CHECK(cuda.calls["cuLibraryLoadData"] == 1);
  CHECK(cuda.calls["cuFuncSetAttribute"] == 2);
}

TEST_CASE_FIXTURE(Machine, "a failed load or launch is named, and can be tried again") {
  cuda.failures = {{"cuLibraryLoadData", CUDA_ERROR_OUT_OF_MEMORY}};
  CHECK(error_of([&] { launch(ramp); }) == Holds{"cuLibraryLoadData failed"});
  cuda.failures = {{"cuLaunchKernelEx", CUDA_ERROR_LAUNCH_FAILED}};
  CHECK(error_of([&] { launch(ramp); }) == Holds{"ramp slope=1 --target sm_90: cuLaunchKernelEx failed"});
  CHECK(error_of([&] { launch(ramp_launch({.sm = 80}, 1, 1)); }) == Holds{"the device is sm_90"});
  cuda.failures.clear();
  launch(ramp);
  launch(ramp_launch(gpu->target(), 1, 0));
  CHECK(cuda.launches.size() == 1);
}

TEST_CASE_FIXTURE(Machine, "buffers and streams are freed from any thread, and quietly once the driver has gone") {
  Buffer buffer = gpu->allocate(4);
  auto stream = gpu->create_stream();
  const std::array sent{std::byte{1}, std::byte{2}, std::byte{3}};
  std::array<std::byte, 3> received{};
  gpu->upload(buffer.get(), sent, *stream);
  gpu->download(received, buffer.get(), *stream);
  CHECK(received == sent);
  CHECK(cuda.calls["cuStreamSynchronize"] == 2);
  std::thread([&] {
    buffer.reset();
    stream.reset();
  }).join();
  CHECK(cuda.memory.empty());
  CHECK(cuda.live_streams == 0);

  buffer = gpu->allocate(0);
  cuda.failures["cuCtxGetCurrent"] = CUDA_ERROR_DEINITIALIZED;
  CHECK_NOTHROW(buffer.reset());
}

TEST_CASE_FIXTURE(Machine, "a bad index is reported once, on its own stream; that of a graph, on any") {
  const auto first = gpu->create_stream();
  const auto second = gpu->create_stream();
  Status captured{};
  const Graph graph(driver, handle_of(*first), [&] { captured = StatusWord(*gpu, nullptr, *first).status(); });
  CHECK(!gpu->take_stream_status(*first));

  const StatusWord word(*gpu, nullptr, *first);
  word.status().set();
  CHECK_NOTHROW(word.check([] { return "too early to know"; }));
  CHECK(!gpu->take_stream_status(*second));
  CHECK(gpu->take_stream_status(*first));
  CHECK(!gpu->take_stream_status(*first));

  captured.set();
  CHECK(gpu->take_stream_status(*second));
  CHECK(!gpu->take_stream_status(*first));

  // Streams come and go until one shares the first one's word.
  word.status().set();
  std::shared_ptr<const Stream> later = second;
  while (gpu->stream_status(*later).word != word.status().word) later = gpu->create_stream();
  CHECK(!gpu->take_stream_status(*later));
  CHECK(gpu->take_stream_status(*first));
  CHECK(cuda.calls["cuMemHostAlloc"] == 1);
}

TEST_CASE_FIXTURE(Machine, "scratch is reused on its stream, and on no other") {
  const auto stream = gpu->create_stream();
  void* first = scratch(100, *stream);
  CHECK(scratch(5000, *stream) == first);
  CHECK(cuda.calls["cuMemAlloc"] == 1);

  std::set<void*> seen{first, scratch(100, {}), scratch(100, {CU_STREAM_PER_THREAD})};
  std::thread([&] { seen.insert(scratch(100, {CU_STREAM_PER_THREAD})); }).join();
  const Scratch held(*gpu, 100, *stream);
  std::thread([&] { seen.insert(scratch(100, *stream)); }).join();
  CHECK(seen.size() == 5);
}

TEST_CASE_FIXTURE(Machine, "scratch does not pile up as calls grow or streams come and go") {
  for (std::size_t bytes = 1; bytes < 9 * mib; bytes += mib / 8) scratch(bytes, {});
  CHECK(cuda.memory.size() == 1);
  CHECK(cuda.calls["cuMemAlloc"] < 10);
  for (int i = 0; i < 100; ++i) scratch(1, *gpu->create_stream());
  CHECK(cuda.memory.size() == ScratchPool::max_eager_buffers);
}

TEST_CASE_FIXTURE(Machine, "captured scratch is the graph's own, and lives as long as it does") {
  const auto stream = gpu->create_stream();
  void* eager = scratch(100, *stream);
  Buffer dropped_during_capture = gpu->allocate(1);
  std::array<void*, 3> captured{};
  {
    const Graph graph(driver, handle_of(*stream), [&] {
      captured = {scratch(100, *stream), scratch(200, *stream), scratch(3 * mib, *stream)};
      dropped_during_capture.reset();
    });
    CHECK(captured[0] != eager);
    CHECK(captured[1] == captured[0]);
    const Graph other(driver, handle_of(*stream), [&] { CHECK(scratch(100, *stream) != captured[0]); });
    CHECK(scratch(8 * mib, *stream) != captured[2]);
    gpu->synchronize(*stream);
    CHECK(is_allocated(captured[0]));
    CHECK(is_allocated(captured[2]));
  }
  gpu->synchronize(*stream);
  CHECK(cuda.memory.size() == 1);
}

TEST_CASE_FIXTURE(Machine, "a graph takes over the scratch of one that is gone") {
  const auto stream = gpu->create_stream();
  for (int i = 0; i < 10; ++i) {
    void* memory = nullptr;
    const Graph graph(driver, handle_of(*stream), [&] { memory = scratch(100, *stream); });
    gpu->synchronize(*stream);
    CHECK(is_allocated(memory));
  }
  CHECK(cuda.calls["cuMemAlloc"] == 1);
}

TEST_CASE_FIXTURE(Machine, "a cold call under capture is a named error, and a warm one is timed in a graph") {
  const auto timed = [&] { return gpu->time([&](Stream stream) { launch(ramp, stream); }); };
  const std::string error = error_of(timed);
  CHECK(error == Holds{"ramp slope=1"});
  CHECK(error == Holds{"captured in a graph"});
  CHECK(cuda.calls["cuLibraryLoadData"] == 0);

  launch(ramp);
  CHECK(timed() == 0.25);
  CHECK(cuda.calls["cuGraphLaunch"] == 1);
  CHECK(cuda.live_graphs == 0);
  CHECK(cuda.live_streams == 0);
}

}  // namespace rudajit::test
