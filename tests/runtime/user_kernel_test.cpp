// Users' kernels from C++ and C. tests/python/test_kernels.py has the rest.
#include "rudajit/user_kernel.hpp"

#include <doctest/doctest.h>

#include "rudajit/c/kernel.h"
#include "runtime/binaries.hpp"
#include "runtime/user/registry.hpp"
#include "support/devices.hpp"

namespace rudajit::test {
namespace {

constexpr const char* source = R"(
namespace mine {
__global__ void scale(comptime::F* values, short count, const void*) {
  if ((int)threadIdx.x < count) values[threadIdx.x] *= comptime::factors[threadIdx.x % 2];
}
})";

TEST_CASE("a user's kernel runs from C++ and from C, as one variant") {
  for (const Device& device : cuda_devices()) {
    const DeviceArray<float> values(device, {1, 1, 1, 1});
    const Kernel kernel = Kernel(source, "mine::scale")
                              .specialize({{"F", DType::float32}, {"factors", std::vector<Comptime>{0.1F, 3.0F}}});
    CHECK(kernel.describe() == "source.cu:mine::scale F=float32 factors=[0.1f,3.0f]");
    kernel.launch(device, 1, 32, {TensorView(values.data(), DType::float32, {4}), 3, nullptr});
    CHECK(values.read() == std::vector<float>{0.1F, 3, 0.1F, 1});

    const rudajit_counts before = rudajit_stats();
    rudajit_device* handle = nullptr;
    rudajit_kernel* plain = nullptr;
    rudajit_kernel* special = nullptr;
    const std::array<rudajit_comptime, 2> comptime{{{"factors", "[0.100000001f, 3f]"}, {"F", "float32"}}};
    REQUIRE(rudajit_device_open(device.name().c_str(), &handle) == RUDAJIT_OK);
    REQUIRE(rudajit_kernel_create(source, "mine::scale", nullptr, &plain) == RUDAJIT_OK);
    REQUIRE(rudajit_kernel_specialize(plain, comptime.data(), 2, &special) == RUDAJIT_OK);
    const rudajit_tensor tensor{
        values.data(), rudajit_device_place(handle), 0, {RUDAJIT_FLOAT, 32, 1}, nullptr, nullptr, 0};
    const std::array<rudajit_argument, 3> arguments{{{RUDAJIT_ARGUMENT_TENSOR, 0, 0, &tensor, nullptr},
                                                     {RUDAJIT_ARGUMENT_INT, 1, 0, nullptr, nullptr},
                                                     {RUDAJIT_ARGUMENT_ADDRESS, 0, 0, nullptr, nullptr}}};
    const rudajit_launch_options options{{1, 1, 1}, {32, 1, 1}, 0, nullptr};
    CHECK(rudajit_kernel_launch(special, handle, arguments.data(), 3, &options) == RUDAJIT_OK);
    CHECK(values.read() == std::vector<float>{0.1F * 0.1F, 3, 0.1F, 1});
    CHECK(rudajit_stats().compiled + rudajit_stats().disk_hits == before.compiled + before.disk_hits);
    CHECK(rudajit_kernel_launch(plain, handle, arguments.data(), 3, &options) == RUDAJIT_COMPILE_ERROR);
    rudajit_kernel_free(plain);
    rudajit_kernel_free(special);
    rudajit_device_free(handle);
  }
}

TEST_CASE("a user's cubin holds its signature, and its entry holds its mangled name") {
  const KernelTemplate& kernel =
      specialized(user_template_named("a.cu:mine::scale", {}, source), {{"F", "float64"}, {"factors", "[nanf,-inff]"}});
  const Binary cubin = obtain_binary({kernel, {.sm = 90}, {}});
  CHECK(cubin.symbol == "_ZN4mine5scaleEPdsPKv");
  CHECK(cubin.warnings == "");
  const Signature signature = signature_in(cubin.code);
  REQUIRE(signature.count == 3);
  const auto fields = [&](int index) {
    const ParameterType& type = signature.parameters[index];
    return std::tuple(type.kind, int{type.bytes}, type.pointer, type.writes);
  };
  CHECK(fields(0) == std::tuple(ParameterType::Kind::floating, 8, true, true));
  CHECK(fields(1) == std::tuple(ParameterType::Kind::signed_integer, 2, false, false));
  CHECK(fields(2) == std::tuple(ParameterType::Kind::other, 0, true, false));
}

}  // namespace
}  // namespace rudajit::test
